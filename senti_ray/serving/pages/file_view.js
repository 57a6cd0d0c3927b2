// Rendering of the dropped files: their list, and the options and results of the selected one.

import { $, createElement, formatCount, formatLanguage, formatList } from "./elements.js";

let rendered = {}; // Controls are rebuilt only when their content changes, which keeps their focus.

export function renderFiles(entries, selectedEntry, onSelect) {
  const { file, state, events, urls } = selectedEntry;
  $("file-name").textContent = entries.length > 1 ? `${formatCount(entries.length)} files` : file.name;
  renderList(entries, selectedEntry, onSelect);
  renderOptions(selectedEntry);
  $("working").hidden = state === "finished";
  renderProgress(events.progress ?? { stage: "Queued" });
  renderError(selectedEntry);
  $("downloads").hidden = !urls.scores;
  $("counts").textContent = urls.scores ? formatCounts(events.scored) : "";
  $("scored-columns").textContent = urls.scores ? formatScoredColumns(events.scored.text_columns) : "";
  renderLink($("scores"), urls.scores, file, "-scores.csv");
  renderLink($("report"), urls.report, file, "-summary.html");
  $("summary").hidden = !urls.report;
  if (urls.report !== rendered.reportUrl) $("summary").srcdoc = urls.report ? events.report : "";
  rendered = { entries, selectedEntry, columns: selectedEntry.columns.join("\0"), reportUrl: urls.report };
}

function renderList(entries, selectedEntry, onSelect) {
  $("files").hidden = entries.length < 2;
  if (entries !== rendered.entries) {
    $("files").replaceChildren(...entries.map((entry) => {
      const item = createElement("li");
      const button = createElement("button", { textContent: entry.file.name, onclick: () => onSelect(entry) });
      item.append(button, createElement("span"));
      return item;
    }));
  }
  entries.forEach((entry, index) => {
    const [button, status] = $("files").children[index].children;
    button.ariaPressed = entry === selectedEntry;
    status.className = entry.events.error ? "error" : "";
    status.textContent = entry.events.error ? "Not scored."
      : entry.urls.scores ? formatCounts(entry.events.scored)
      : entry.state === "active" ? "Scoring…" : "Queued.";
  });
}

function renderOptions(entry) {
  const form = $("options");
  form.hidden &&= entry.state !== "finished";
  if (entry !== rendered.selectedEntry || entry.columns.join("\0") !== rendered.columns) {
    for (const select of form.querySelectorAll("[data-columns]")) {
      select.replaceChildren(new Option("–", ""), ...entry.columns.map((name) => new Option(name, name)));
    }
    form.reset();
    for (const [name, value] of Object.entries(entry.options)) form.elements[name].value = value;
  }
  const inferredColumns = !entry.options.text_column && entry.events.scored?.text_columns;
  form.elements.text_column.options[0].text = inferredColumns ? `${inferredColumns.join(" + ")} (auto)` : "Automatic";
}

function renderProgress({ stage, done, total }) {
  const isScoring = stage === "Scoring";
  $("stage").textContent = isScoring ? `Scored ${formatCount(done)} of ${formatCount(total)}` : `${stage}…`;
  if (isScoring && done) $("progress").value = done / total;
  else $("progress").removeAttribute("value");
}

// Show the error with each parameter named as its control is, and mark those controls.
function renderError({ state, events }) {
  const message = state === "finished" && (events.error ?? events.no_summary);
  const parts = message ? events.message_parts ?? [message] : [];
  const prefix = message && !events.error ? "There is no summary. " : "";
  $("file-failure").hidden = !message;
  $("file-error").textContent = prefix + parts.map(formatMessagePart).join("");
  for (const control of $("options").elements) {
    control.ariaInvalid = parts.some((part) => part.parameter === control.name);
  }
}

function formatMessagePart(part) {
  if (typeof part === "string") return part;
  const control = $("options").elements[part.parameter];
  const name = control?.labels[0].firstChild.data.trim() ?? part.parameter.replaceAll("_", " ");
  return part.value === null ? `“${name}”` : `“${name}: ${part.value}”`;
}

function formatCounts({ rows, scored, errors, unsupported_languages = {} }) {
  const skipped = Object.entries(errors).map(([reason, count]) => ` Skipped ${formatCount(count)}: ${reason}.`);
  // Only a model that records no languages scores such rows.
  const languages = Object.entries(unsupported_languages).map(
    ([code, count]) => `${formatCount(count)} in ${formatLanguage(code)}`);
  const warning = languages.length ? ` The model cannot read ${formatList(languages)}, so do not rely on their scores.` : "";
  return `Scored ${formatCount(scored)} of ${formatCount(rows)} rows.${skipped.join("")}${warning}`;
}

function formatScoredColumns(columns) {
  const names = formatList(columns.map((name) => `“${name}”`));
  return `The text comes from the column${columns.length > 1 ? "s" : ""} ${names}.`;
}

function renderLink(link, url, file, suffix) {
  link.hidden = !url;
  link.href = url ?? "";
  link.download = file.name.replace(/(\.[^.]*)?$/, suffix);
}

$("summary").addEventListener("load", () => {
  const root = $("summary").contentDocument.documentElement;
  new ResizeObserver(() => ($("summary").height = root.offsetHeight + 1)).observe(root);
});

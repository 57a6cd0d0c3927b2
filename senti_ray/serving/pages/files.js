// The queue of dropped files. The server keeps nothing, so a change of options uploads a file again.
//
// An entry has a `file`, its `options`, its `state` (queued, active or finished), its `columns`,
// the `events` of its latest upload merged into one object, and the `urls` of its downloads.

import { $ } from "./elements.js";
import { renderFiles } from "./file_view.js";
import { formatError } from "./server.js";
import { uploadFile } from "./upload.js";

let entries = [];
let selectedEntry;
let isProcessing = false;

const renderEntries = () => renderFiles(entries, selectedEntry, selectEntry);

export function retryFailedFiles() {
  enqueueEntries(entries.filter((entry) => entry.events.error));
}

function selectEntry(entry) {
  selectedEntry = entry;
  renderEntries();
}

function replaceFiles(files) {
  if (!files.length) return;
  entries.forEach(resetEntry);
  entries = [...files].map((file) => ({ file, options: {}, columns: [] }));
  selectedEntry = entries[0];
  $("file").value = ""; // Otherwise choosing the same file again fires no event.
  enqueueEntries(entries);
}

function resetEntry(entry) {
  entry.controller?.abort();
  Object.values(entry.urls ?? {}).forEach((url) => URL.revokeObjectURL(url));
  Object.assign(entry, { state: "finished", events: {}, urls: {} });
}

function enqueueEntries(newEntries) {
  for (const entry of newEntries) {
    resetEntry(entry);
    entry.state = "queued";
  }
  if (selectedEntry) renderEntries();
  processQueue();
}

function cancelEntries() {
  for (const entry of entries.filter(({ state }) => state !== "finished")) {
    resetEntry(entry);
    entry.events.error = "Cancelled.";
  }
  renderEntries();
}

// Upload one file at a time, because a replica accepts only two. The selected file goes first.
async function processQueue() {
  if (isProcessing) return;
  isProcessing = true;
  for (let entry; (entry = [selectedEntry, ...entries].find((candidate) => candidate?.state === "queued")); ) {
    await processEntry(entry);
  }
  isProcessing = false;
}

async function processEntry(entry) {
  const { signal } = (entry.controller = new AbortController());
  function applyEvent(event) {
    if (signal.aborted) return;
    Object.assign(entry.events, event);
    entry.columns = event.columns ?? entry.columns;
    renderEntries();
  }
  entry.state = "active";
  applyEvent({ progress: { stage: "Sending the file" } });
  const chunks = await uploadFile(entry.file, entry.options, signal, applyEvent).catch(
    (error) => applyEvent({ error: formatError(error), message_parts: null }));
  if (signal.aborted) return;
  if (chunks) {
    const createUrl = (parts, type) => URL.createObjectURL(new Blob(parts, { type }));
    entry.urls.scores = createUrl(chunks, "text/csv");
    if (entry.events.report) entry.urls.report = createUrl([entry.events.report], "text/html");
  }
  entry.state = "finished";
  renderEntries();
}

function acceptDrops(target) {
  for (const type of ["dragenter", "dragover", "dragleave", "drop"]) {
    target.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragenter" || type === "dragover");
      if (type === "drop") replaceFiles(event.dataTransfer.files);
    });
  }
}

$("file").addEventListener("change", () => replaceFiles($("file").files));
$("options").addEventListener("change", () => {
  selectedEntry.options = Object.fromEntries(new FormData($("options")));
  enqueueEntries([selectedEntry]);
});
$("file-retry").addEventListener("click", () => enqueueEntries([selectedEntry]));
$("cancel").addEventListener("click", cancelEntries);
acceptDrops(window);
// Drag events do not bubble out of an iframe, and each summary is a new document.
$("summary").addEventListener("load", () => acceptDrops($("summary").contentDocument));

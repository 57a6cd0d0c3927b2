// One review: its probabilities, and the phrases behind them.

import { $, createElement, fillTable, formatCount, formatPercent } from "./elements.js";
import { DisplayError, REQUEST_TIMEOUT_MS, formatError, getModel, sendRequest } from "./server.js";

const HIGH_CONFIDENCE = 0.8;
const MEDIUM_CONFIDENCE = 0.6;
const UNKNOWN_SHARE_WARNING = 0.25;
const MAX_PHRASES = 6;
const DEBOUNCE_MS = 150;
const WAITING_NOTICE_MS = 700;
let activeRequest = new AbortController();
let debounceTimer;

export async function scoreReview() {
  activeRequest.abort();
  const { signal } = (activeRequest = new AbortController());
  const text = $("review").value;
  if (!text.trim()) return showSection(null);
  const waitingTimer = setTimeout(() => signal.aborted || showSection("waiting"), WAITING_NOTICE_MS);
  try {
    const { prediction, threshold, model } = await requestPrediction(text, signal);
    if (signal.aborted) return;
    renderPrediction(prediction, threshold);
    renderExplanation(prediction.explanation, model);
    showSection("result");
  } catch (error) {
    if (signal.aborted) return;
    $("error").textContent = formatError(error);
    showSection("failure");
  } finally {
    clearTimeout(waitingTimer);
  }
}

async function requestPrediction(text, signal) {
  const { explains, limits } = await getModel();
  const canExplain = explains && [...text].length <= limits.explained_characters;
  const response = await sendRequest(canExplain ? "v1/explain" : "v1/predict", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ text }),
    signal: AbortSignal.any([signal, AbortSignal.timeout(REQUEST_TIMEOUT_MS)]),
  });
  const { model: modelId, threshold, predictions: [prediction] } = await response.json();
  if (prediction.error) throw new DisplayError(`It cannot be scored: the ${prediction.error}.`);
  return { prediction, threshold, model: await getModel(modelId) };
}

function showSection(visibleId) {
  for (const id of ["waiting", "failure", "result"]) $(id).hidden = id !== visibleId;
  $("result").ariaBusy = false;
}

function renderPrediction({ label, confidence, probabilities, unknown_share }, threshold) {
  // A threshold can select a label that is not the most probable, to which the model does not lean.
  const isMostProbable = confidence >= Math.max(...Object.values(probabilities));
  $("verdict").className = confidence < MEDIUM_CONFIDENCE ? "unsure" : "";
  $("qualifier").textContent = !isMostProbable ? "By its threshold,"
    : confidence < MEDIUM_CONFIDENCE ? "Unsure. It leans to"
    : confidence < HIGH_CONFIDENCE ? "Probably" : "";
  $("label").textContent = label;
  fillTable($("probabilities"), Object.entries(probabilities).map(
    ([name, value]) => [name, createElement("progress", { value, ariaHidden: true }), formatPercent(value, 1)]));
  $("threshold").textContent = threshold
    ? `The label is ${threshold.label} from a probability of ${formatPercent(threshold.probability, 1)}.`
    : "";
  $("unknown").textContent = unknown_share < UNKNOWN_SHARE_WARNING ? ""
    : `The model does not know ${formatPercent(unknown_share)} of these words, so do not rely on this.`;
}

function renderExplanation(explanation, { labels, positions, explains, limits }) {
  if (!explanation) {
    $("contrast").textContent = "";
    $("unexplained").textContent = explains
      ? `Phrases are shown for a review of up to ${formatCount(limits.explained_characters)} characters. This longer one was scored in full.`
      : "This type of model cannot show the phrases behind its label.";
    return fillTable($("phrases"), []);
  }
  const { label, runner_up, reasons, bias } = explanation;
  $("contrast").textContent = `Why ${label}, and not ${runner_up}`;
  $("unexplained").textContent = "";

  // The color is the direction on the labels' scale, whichever label is predicted.
  const getPosition = (name) => positions?.[labels.indexOf(name)];
  const direction = getPosition(label) - getPosition(runner_up);
  function buildRow(text, contribution, className = "") {
    const polarity = direction * contribution;
    const textContent = `${Math.abs(contribution).toFixed(2)} for ${contribution > 0 ? label : runner_up}`;
    return [
      createElement("span", { textContent: text, className, dir: "auto" }),
      createElement("span", { textContent, className: className || (polarity > 0 ? "good" : polarity < 0 ? "bad" : "") }),
    ];
  }
  const rows = reasons.slice(0, MAX_PHRASES).map(
    ({ text, contribution }) => buildRow(text.replace(/<br ?\/?>/gi, " "), contribution));
  const remaining = reasons.slice(MAX_PHRASES);
  if (remaining.length) {
    rows.push(buildRow("other phrases", remaining.reduce((sum, phrase) => sum + phrase.contribution, 0), "rest"));
  }
  fillTable($("phrases"), [...rows, buildRow("the model's starting point", bias, "rest")]);
}

$("retry").addEventListener("click", scoreReview);
$("review").addEventListener("input", () => {
  activeRequest.abort();
  $("result").ariaBusy = true; // The visible result belongs to the previous text.
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(scoreReview, DEBOUNCE_MS);
});

// Requests to the server, and the message for each type of failure.

import { $, formatCount, formatLanguage, formatList, formatPercent } from "./elements.js";

export const REQUEST_TIMEOUT_MS = 10_000;
const MESSAGES_BY_STATUS = {
  413: "A proxy in front of the server rejected the request as too large.",
  ...Object.fromEntries([429, 502, 503, 504].map(
    (status) => [status, "The server is too busy, or is starting. Try again in a moment."])),
};

// An error whose message is written for the user.
export class DisplayError extends Error {}

export function formatError(error) {
  if (error instanceof DisplayError) return error.message;
  if (error.name === "TimeoutError") return "The server has not answered. It may be stuck or overloaded.";
  if (error.name === "SyntaxError") return "The server's response cannot be read. A proxy may have replaced it.";
  return "The server cannot be reached. It may have stopped.";
}

export async function sendRequest(
  route, { headers = {}, signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS), ...options } = {},
) {
  const token = $("token").value.trim();
  // A header value is a byte string, and the server compares it with the token's UTF-8 bytes.
  if (token) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;
  const response = await fetch(route, { ...options, headers, signal });
  if (response.ok) return response;
  if (response.status === 401) {
    $("token-form").hidden = false;
    throw new DisplayError(token ? "That token is wrong." : "This server needs a token. Enter it above.");
  }
  const { detail } = await response.json().catch(() => ({}));
  if (typeof detail === "string" && response.status < 500) throw new DisplayError(detail);
  throw new DisplayError(MESSAGES_BY_STATUS[response.status] ?? `The server failed, with status ${response.status}.`);
}

let cachedModel;

// Return the served model. It is requested again if `modelId` is that of another model.
export async function getModel(modelId) {
  if (!cachedModel || (modelId && modelId !== cachedModel.id)) {
    cachedModel = await (await sendRequest("v1/model")).json();
    renderModel(cachedModel);
  }
  return cachedModel;
}

export function clearModelCache() {
  cachedModel = undefined;
}

function renderModel({ name, id, description, labels, languages, metrics, limits }) {
  const scope = languages ? `, for reviews in ${formatList(languages.map(formatLanguage))}` : "";
  const accuracy = metrics.rows
    ? `It was right on ${formatPercent(metrics.accuracy, 1)} of its ${formatCount(metrics.rows)} validation reviews`
    : "Its accuracy has not been measured";
  const baseline = metrics.majority_accuracy
    ? `, where always giving the most common label gets ${formatPercent(metrics.majority_accuracy)}`
    : "";
  $("model").textContent =
    `Model ${name} (${description}, ${id}) chooses among ${labels.join(", ")}${scope}. ${accuracy}${baseline}.`;
  $("limit").textContent = `, up to ${limits.file_bytes / 2 ** 20} MB each`;
  $("access").textContent = "";
  $("token-form").hidden = true;
}

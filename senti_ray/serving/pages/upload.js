// The client of POST /v1/score.

import { DisplayError, REQUEST_TIMEOUT_MS, getModel, sendRequest } from "./server.js";

const IDLE_TIMEOUT_MS = 2 * REQUEST_TIMEOUT_MS;
const MIN_UPLOAD_BYTES_PER_MS = 50;

// Send `file`, and pass each event to `onEvent`. Return the scores as an array of byte arrays,
// or nothing after an `error` event.
export async function uploadFile(file, options, signal, onEvent) {
  const { limits } = await getModel();
  if (file.size > limits.file_bytes) {
    throw new DisplayError(`The file is over ${limits.file_bytes / 2 ** 20} MB. Split it.`);
  }
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new DisplayError("That cannot be read. It may be a folder, or have changed since you chose it.");
  });
  const query = new URLSearchParams([["name", file.name], ...Object.entries(options).filter(([, value]) => value)]);
  const timeout = new AbortController();
  const startTimer = (ms) => setTimeout(() => timeout.abort(new DOMException("", "TimeoutError")), ms);
  let timer = startTimer(IDLE_TIMEOUT_MS + file.size / MIN_UPLOAD_BYTES_PER_MS);
  const response = await sendRequest(`v1/score?${query}`, {
    method: "POST",
    headers: { Accept: "application/x-ndjson" },
    body: file,
    signal: AbortSignal.any([signal, timeout.signal]),
  });
  getModel(response.headers.get("X-Model")).catch(() => {}); // This only updates the heading.
  onEvent({ progress: { stage: "Reading the file" } });
  const chunks = [];
  let lastEvent = {};
  for await (lastEvent of readEvents(response)) {
    clearTimeout(timer);
    timer = startTimer(IDLE_TIMEOUT_MS);
    if (lastEvent.scores) chunks.push(Uint8Array.from(atob(lastEvent.scores), (byte) => byte.charCodeAt(0)));
    else onEvent(lastEvent);
  }
  if (lastEvent.done) return chunks;
  if (!lastEvent.error) throw new DisplayError("The server stopped before it had sent the scores.");
}

async function* readEvents(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partialLine = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = chunk.value.split("\n");
    lines[0] = partialLine + lines[0];
    partialLine = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

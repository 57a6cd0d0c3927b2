import { $ } from "./elements.js";
import { retryFailedFiles } from "./files.js";
import { scoreReview } from "./review.js";
import { clearModelCache, formatError, getModel } from "./server.js";

async function initializePage() {
  try {
    clearModelCache();
    await getModel();
  } catch (error) {
    $("access").textContent = formatError(error);
    return;
  }
  scoreReview();
  retryFailedFiles();
}

$("token-form").addEventListener("submit", (event) => {
  event.preventDefault();
  initializePage();
});
initializePage();

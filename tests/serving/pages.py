"""The page at /, in a browser and independent of the machine's speed."""

from contextlib import contextmanager

from tests.browser import open_page
from tests.execution.processes import wait_until

DROP_FILES = """([contents, onSummary]) => {
  const dataTransfer = new DataTransfer();
  for (const [name, content] of Object.entries(contents)) {
    dataTransfer.items.add(new File([content], name));
  }
  const target = onSummary ? document.getElementById("summary").contentDocument : document;
  target.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
# The page's timeouts of 10 seconds or more expire only when a test calls expireTimeouts().
DISABLE_TIMEOUTS = """{
  const controllers = [];
  const setTimer = setTimeout;
  window.setTimeout = (callback, ms, ...rest) => ms >= 10000 ? 0 : setTimer(callback, ms, ...rest);
  AbortSignal.timeout = () => controllers[controllers.push(new AbortController()) - 1].signal;
  window.expireTimeouts = () =>
    controllers.forEach((controller) => controller.abort(new DOMException("", "TimeoutError")));
}"""


@contextmanager
def open_app_page(url, **options):
    with open_page(url, **options) as page:
        page.add_init_script(DISABLE_TIMEOUTS)
        page.reload()
        yield page


def type_review(page, text):
    page.fill("#review", text)
    page.wait_for_selector("#result[aria-busy=false]")


def drop_files(page, contents_by_name, on_summary=False):
    page.evaluate(DROP_FILES, [contents_by_name, on_summary])


def wait_for_summary(page):
    """The page handles drops on the summary from the iframe's load event, which sets its height."""
    is_loaded = """() => {
      const { height, contentDocument } = document.getElementById("summary");
      return height > 200 && contentDocument.readyState === "complete";
    }"""
    wait_until(lambda: page.evaluate(is_loaded))

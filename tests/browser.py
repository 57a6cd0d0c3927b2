"""The Chromium on the PATH, driven by Playwright."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
needs_browser = pytest.mark.skipif(not CHROMIUM, reason="install Chromium to test the pages")
ACTION_TIMEOUT_MS = 180_000


@contextmanager
def open_page(url, **context_options):
    """Yield the page at `url`. It must request no other URL, raise no error and open no dialog."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])
        page = browser.new_page(**context_options)
        page.set_default_timeout(ACTION_TIMEOUT_MS)
        violations = []

        def check_request(request):
            if not request.url.startswith((url, "blob:", "data:")):
                violations.append(request.url)

        def reject_dialog(dialog):
            violations.append(dialog.message)
            dialog.dismiss()

        page.on("request", check_request)
        page.on("pageerror", lambda error: violations.append(error))
        page.on("dialog", reject_dialog)
        page.goto(url)
        yield page
        assert violations == []


FIND_LAYOUT_ERRORS = """() => {
  const errors = document.documentElement.scrollWidth > innerWidth ? ["the page scrolls"] : [];
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const range = new Range();
  while (walker.nextNode()) {
    for (const word of walker.currentNode.data.matchAll(/[A-Za-z0-9]{2,20}/g)) {
      range.setStart(walker.currentNode, word.index);
      range.setEnd(walker.currentNode, word.index + word[0].length);
      if (range.getClientRects().length > 1) errors.push(`${word[0]} is broken`);
    }
  }
  const { color, backgroundColor } = getComputedStyle(document.body);
  const getRed = (value) => +value.match(/[0-9]+/)[0];
  const isDark = getRed(color) > getRed(backgroundColor) + 128;
  return isDark ? errors : [...errors, "the theme is not dark"];
}"""


def find_layout_errors(page):
    """Return the layout errors of `page` on a phone with a dark theme."""
    page.set_viewport_size({"width": 375, "height": 700})
    page.emulate_media(color_scheme="dark")
    return page.evaluate(FIND_LAYOUT_ERRORS)

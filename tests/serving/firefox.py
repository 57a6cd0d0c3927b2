"""The Firefox on the PATH, driven over WebDriver BiDi.

Playwright cannot drive Firefox ESR, because it sends a command that only newer releases have.
"""

import json
import shutil
from contextlib import contextmanager, suppress
from itertools import count

import pytest
from websockets.sync.client import connect

from tests.execution.processes import started, wait_until
from tests.serving.servers import TIMEOUT_SECONDS

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
needs_firefox = pytest.mark.skipif(not FIREFOX, reason="install Firefox to test the page in it")
PREFERENCES = {  # Firefox must contact no other host.
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.proxy.type": 0,
}


class FirefoxPage:
    def __init__(self, connection):
        self._connection = connection
        self._command_ids = count()
        self.send_command("session.new", capabilities={})
        self._context = self.send_command("browsingContext.create", type="tab")["context"]

    def send_command(self, method, **params):
        command = {"id": next(self._command_ids), "method": method, "params": params}
        self._connection.send(json.dumps(command))
        response = json.loads(self._connection.recv(TIMEOUT_SECONDS))
        assert response["type"] == "success", response
        return response["result"]

    def navigate(self, url):
        self.send_command(
            "browsingContext.navigate", context=self._context, url=url, wait="complete"
        )

    def evaluate(self, function, argument=None):
        """Call the JavaScript `function`, whose result must be a primitive value."""
        response = self.send_command(
            "script.evaluate",
            expression=f"({function})({json.dumps(argument)})",
            target={"context": self._context},
            awaitPromise=True,
        )
        assert response["type"] == "success", response
        return response["result"].get("value")

    def wait_for_text(self, selector, expected):
        get_text = "(selector) => document.querySelector(selector)?.innerText ?? ''"
        wait_until(lambda: expected in self.evaluate(get_text, selector))

    def set_value(self, selector, value):
        set_and_notify = """([selector, value]) => {
          const control = Object.assign(document.querySelector(selector), { value });
          for (const type of ["input", "change"]) {
            control.dispatchEvent(new Event(type, { bubbles: true }));
          }
        }"""
        self.evaluate(set_and_notify, [selector, value])


@contextmanager
def open_firefox(profile_directory):
    """Yield a blank `FirefoxPage`."""
    lines = [f'user_pref("{name}", {json.dumps(value)});' for name, value in PREFERENCES.items()]
    (profile_directory / "user.js").write_text("\n".join(lines))

    def read_port():
        with suppress(FileNotFoundError, json.JSONDecodeError):
            address_path = profile_directory / "WebDriverBiDiServer.json"
            return json.loads(address_path.read_text())["ws_port"]

    options = ["--headless", "--no-remote", "--remote-debugging-port=0"]
    with started([FIREFOX, *options, "--profile", profile_directory]):
        url = f"ws://127.0.0.1:{wait_until(read_port)}/session"
        with connect(url, proxy=None, open_timeout=TIMEOUT_SECONDS, ping_interval=None) as session:
            yield FirefoxPage(session)

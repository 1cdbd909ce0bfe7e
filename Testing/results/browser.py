"""Drive a headless Chromium or Firefox. Both open files only, can resolve no host, and look for no updates."""

import json
import os
import select
import shutil
import subprocess
import time
from base64 import b64decode
from contextlib import contextmanager
from itertools import count

import pytest
from websockets.sync.client import connect

_PATIENCE_S = 120
_CHROMIUM_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run", "--remote-debugging-pipe"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"),
    *("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"),
)
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "app.update.disabledForTesting": True,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    **dict.fromkeys(
        (
            *("network.captive-portal-service.enabled", "network.connectivity-service.enabled", "app.update.auto"),
            *("extensions.update.enabled", "extensions.systemAddon.update.enabled", "media.gmp-manager.updateEnabled"),
            *("datareporting.policy.dataSubmissionEnabled", "app.normandy.enabled", "browser.region.update.enabled"),
            *("dom.push.connection.enabled", "browser.safebrowsing.update.enabled", "browser.newtabpage.enabled"),
        ),
        False,
    ),
}
_WEBDRIVER_KEYS = {"Escape": "\ue00c", "ArrowLeft": "\ue012", "ArrowUp": "\ue013"}


class Page:
    """One tab. `errors` collects what its scripts threw, and what its content security policy refused."""

    def __init__(self, write, read):
        self._write, self._read, self._ids, self._session = write, read, count(1), {}
        self.errors = []

    def send(self, method, until=None, **params):
        """Return a command's result, once the event `until` has come too."""
        message, result = {"id": next(self._ids), "method": method, "params": params, **self._session}, None
        self._write(json.dumps(message))
        while result is None or until:
            answer = json.loads(self._read())
            event, details = answer.get("method"), answer.get("params", {})
            if answer.get("id") == message["id"]:
                assert "result" in answer, answer
                result = answer["result"]
            elif event == "Runtime.exceptionThrown" or details.get("entry", details).get("level") == "error":
                self.errors.append(details)
            elif event == until:
                until = None
        return result

    def value(self, expression):
        """Return the value of a JavaScript expression, awaited and by way of JSON."""
        return json.loads(self._evaluate(f"(async () => JSON.stringify((await ({expression})) ?? null))()"))

    def wait_for(self, condition):
        self.value(f"new Promise(done => {{ const ask = () => ({condition}) ? done() : setTimeout(ask, 20); ask() }})")

    def resize(self, width, height=900):
        self._resize(width, height)
        self.wait_for(f"innerWidth === {width} && innerHeight === {height}")
        self.value("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


class ChromiumPage(Page):
    """It speaks the DevTools protocol."""

    def __init__(self, write, read):
        super().__init__(write, read)
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in ("Runtime", "Page", "Log"):
            self.send(f"{domain}.enable")

    def open(self, address):
        self.send("Page.navigate", until="Page.loadEventFired", url=address)

    def press(self, *keys):
        for key in keys:
            self.send("Input.dispatchKeyEvent", type="keyDown", key=key)

    def pdf(self, width_mm, height_mm):
        return b64decode(self.send("Page.printToPDF", paperWidth=width_mm / 25.4, paperHeight=height_mm / 25.4)["data"])

    def screenshot(self):
        return b64decode(self.send("Page.captureScreenshot")["data"])

    def _resize(self, width, height):
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def _evaluate(self, expression):
        answer = self.send("Runtime.evaluate", expression=expression, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"]["value"]


class FirefoxPage(Page):
    """It speaks WebDriver BiDi."""

    def __init__(self, write, read):
        super().__init__(write, read)
        self.send("session.new", capabilities={})
        self._tab = {"context": self.send("browsingContext.create", type="tab")["context"]}
        self.send("session.subscribe", events=["log.entryAdded"], contexts=[self._tab["context"]])

    def open(self, address):
        self.send("browsingContext.navigate", url=address, wait="complete", **self._tab)

    def press(self, *keys):
        steps = [{"type": way, "value": _WEBDRIVER_KEYS.get(key, key)} for key in keys for way in ("keyDown", "keyUp")]
        self.send("input.performActions", actions=[{"type": "key", "id": "keys", "actions": steps}], **self._tab)

    def pdf(self, width_mm, height_mm):
        paper = {"width": width_mm / 10, "height": height_mm / 10}
        return b64decode(self.send("browsingContext.print", page=paper, **self._tab)["data"])

    def screenshot(self):
        return b64decode(self.send("browsingContext.captureScreenshot", **self._tab)["data"])

    def _resize(self, width, height):
        self.send("browsingContext.setViewport", viewport={"width": width, "height": height}, **self._tab)

    def _evaluate(self, expression):
        answer = self.send("script.evaluate", expression=expression, target=self._tab, awaitPromise=True)
        assert answer["type"] == "success", answer
        return answer["result"]["value"]


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {' or '.join(names)} on the PATH")


@contextmanager
def _running(command, **how):
    with subprocess.Popen(command, **how) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def chromium(profile):
    """Yield a Page. The browser keeps its files in the folder `profile`."""
    program, unread = _program("google-chrome", "chromium"), bytearray()
    # It has no sandbox for root, and then does not start without the flag.
    flags = [*_CHROMIUM_FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]

    def write(text):
        process.stdin.write(text.encode() + b"\0")
        process.stdin.flush()

    def read():
        while (end := unread.find(0)) < 0:
            assert select.select([process.stdout], [], [], _PATIENCE_S)[0], "Chromium does not answer."
            unread.extend(chunk := os.read(process.stdout.fileno(), 1 << 20))
            assert chunk, "Chromium has stopped."
        message = bytes(unread[:end])
        del unread[: end + 1]
        return message

    # It reads from descriptor 3, and writes to 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program, *flags]
    with _running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield ChromiumPage(write, read)


@contextmanager
def firefox(profile):
    """Yield a Page. The browser keeps its files in the folder `profile`, and is driven through a port on loopback."""
    command = [_program("firefox-esr", "firefox"), "--headless", "--no-remote", "--profile", profile]
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in _FIREFOX_PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    environment = os.environ | {"HOME": str(profile), "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}
    server, deadline = profile / "WebDriverBiDiServer.json", time.monotonic() + _PATIENCE_S
    with _running([*command, "--remote-debugging-port=0", "about:blank"], env=environment) as process:
        while not (server.exists() and server.read_text().rstrip().endswith("}")):
            assert process.poll() is None and time.monotonic() < deadline, "Firefox does not start."
            time.sleep(0.1)
        address = f"ws://127.0.0.1:{json.loads(server.read_text())['ws_port']}/session"
        with connect(address, proxy=None, max_size=None, open_timeout=_PATIENCE_S, ping_interval=None) as socket:
            yield FirefoxPage(socket.send, lambda: socket.recv(_PATIENCE_S))

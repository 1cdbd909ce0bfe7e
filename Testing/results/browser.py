"""Drive a headless Chromium through its DevTools pipe, which needs no socket and no further package."""

import json
import os
import select
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count

_PATIENCE_S = 120


class Page:
    """One tab. `errors` collects what its scripts threw."""

    def __init__(self, commands, answers):
        self._commands, self._answers, self._unread, self._ids, self._session = commands, answers, b"", count(1), {}
        self.errors = []
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **target, flatten=True)
        self.send("Runtime.enable")
        self.send("Page.enable")

    def send(self, method, until=None, **params):
        """Return a command's result, once the event `until` has come too."""
        message, result = {"id": next(self._ids), "method": method, "params": params, **self._session}, None
        os.write(self._commands, json.dumps(message).encode() + b"\0")
        while result is None or until:
            answer = self._next()
            if answer.get("id") == message["id"]:
                assert "result" in answer, answer
                result = answer["result"]
            elif answer.get("method") == "Runtime.exceptionThrown":
                self.errors.append(answer["params"])
            elif answer.get("method") == until:
                until = None
        return result

    def _next(self):
        while b"\0" not in self._unread:
            assert select.select([self._answers], [], [], _PATIENCE_S)[0], f"Chromium does not answer: {self.errors}"
            self._unread += (chunk := os.read(self._answers, 1 << 20))
            assert chunk, "Chromium has stopped."
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def open(self, path):
        self.send("Page.navigate", until="Page.loadEventFired", url=path.resolve().as_uri())

    def resize(self, width, height=900):
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def value(self, expression):
        answer = self.send("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def wait_for(self, condition):
        self.value(f"new Promise(done => {{ const ask = () => ({condition}) ? done() : setTimeout(ask, 20); ask() }})")

    def press(self, *keys):
        for key in keys:
            self.send("Input.dispatchKeyEvent", type="keyDown", key=key)


@contextmanager
def chromium(profile):
    """Yield a Page. The browser keeps its files in the folder `profile`, and can resolve no host."""
    program = shutil.which("google-chrome") or shutil.which("chromium")
    assert program, "Install Chromium or Chrome."
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--remote-debugging-pipe"]
    flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={profile}"]
    # It reads from descriptor 3, and writes to 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Page(process.stdin.fileno(), process.stdout.fileno())
        finally:
            process.terminate()

"""Headless Chromium, driven through its DevTools protocol on a pair of pipes."""

import base64
import io
import json
import os
import select
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from . import jobs


class Browser:
    """One tab, with neither a GPU nor a network. A fault of a page's script fails the next call."""

    def __init__(self, profile: Path) -> None:
        program = shutil.which("chromium")
        if not program:
            pytest.skip("chromium is not installed")
        commands, self.to_browser = os.pipe()
        self.from_browser, answers = os.pipe()
        flags = (
            "--headless --no-sandbox --disable-gpu --disable-3d-apis --remote-debugging-pipe "
            "--no-first-run --disable-background-networking --disable-component-update "
            "--disable-dev-shm-usage --hide-scrollbars --window-size=1360,1000"
        )
        # The browser takes its commands from descriptor 3, and answers on 4.
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", program, *flags.split()]
            + ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={profile}"],
            stdin=commands,
            stdout=answers,
            stderr=subprocess.DEVNULL,
        )
        os.close(commands)
        os.close(answers)
        self.unread, self.count, self.session = b"", 0, {}
        self.requests: list[str] = []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in "Runtime", "Log", "Network", "Page":
            self.call(f"{domain}.enable")

    def close(self) -> None:
        os.close(self.to_browser)  # which ends it
        self.process.wait(jobs.TIMEOUT_SECONDS)
        os.close(self.from_browser)

    def _receive(self) -> dict:
        while b"\0" not in self.unread:
            ready = select.select([self.from_browser], [], [], jobs.TIMEOUT_SECONDS)[0]
            more = os.read(self.from_browser, 1 << 20) if ready else b""
            assert more, "the browser has ended or hangs"
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        method, details = message.get("method"), message.get("params", {})
        assert method != "Runtime.exceptionThrown", details
        assert details.get("entry", {}).get("level") != "error", details
        if method == "Network.requestWillBeSent":
            self.requests.append(details["request"]["url"])
        return message

    def call(self, method: str, **params: object) -> dict:
        self.count += 1
        command = {"id": self.count, "method": method, "params": params} | self.session
        os.write(self.to_browser, json.dumps(command).encode() + b"\0")
        while (message := self._receive()).get("id") != self.count:
            pass
        assert "result" in message, message
        return message["result"]

    def value(self, expression: str):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def of_each(self, selector: str, expression: str) -> list:
        """The expression is of the element `e`."""
        return self.value(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})"
        )

    def wait_until(self, condition: str) -> None:
        end = time.monotonic() + jobs.TIMEOUT_SECONDS
        while not self.value(condition):
            assert time.monotonic() < end, condition
            time.sleep(0.05)

    def settle(self) -> None:
        """Waits until every map is drawn in full."""
        self.wait_until("!document.querySelector('.viewer:not([data-drawn])')")

    def load(self, method: str, **params: object) -> None:
        self.requests.clear()
        self.call(method, **params)
        while self._receive().get("method") != "Page.loadEventFired":
            pass
        self.settle()

    def open(self, path: Path) -> None:
        self.value("location.protocol == 'file:' && sessionStorage.clear()")
        self.load("Page.navigate", url=path.resolve().as_uri())

    def drag(self, selector: str, right: float = 0, down: float = 0) -> None:
        """From the middle of the first such element; without a distance, a click."""
        place = "(e.scrollIntoView({block: 'center'}), e.getBoundingClientRect().toJSON())"
        box = self.value(f"(e => {place})(document.querySelector({json.dumps(selector)}))")
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        mouse = {"button": "left", "clickCount": 1}
        self.call("Input.dispatchMouseEvent", type="mousePressed", x=x, y=y, **mouse)
        for kind in "mouseMoved", "mouseReleased":
            self.call("Input.dispatchMouseEvent", type=kind, x=x + right, y=y + down, **mouse)
        self.settle()

    def click(self, selector: str) -> None:
        self.drag(selector)

    def set(self, selector: str, value: object) -> None:
        """Of a slider or a list."""
        change = f"(e.value = {json.dumps(value)}, e.dispatchEvent(new Event('input')))"
        assert self.of_each(selector, change)
        self.settle()

    def canvases(self) -> list[io.BytesIO]:
        """As PNG files."""
        addresses = self.of_each(".stage canvas", "e.toDataURL()")
        return [io.BytesIO(base64.b64decode(address.split(",")[1])) for address in addresses]

    def photograph(self, path: Path) -> None:
        """The whole page, as for docs/report.png."""
        size = self.call("Page.getLayoutMetrics")["cssContentSize"] | {"scale": 1}
        picture = self.call("Page.captureScreenshot", clip=size, captureBeyondViewport=True)
        path.write_bytes(base64.b64decode(picture["data"]))

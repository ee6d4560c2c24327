"""Drives headless Chromium by its DevTools protocol, over a pair of pipes."""

import base64
import json
import os
import select
import shutil
import subprocess

from service import PATIENCE_S, wait_for

CHROMIUM = next(filter(None, map(shutil.which, ["chromium-headless-shell", "chromium"])), None)
FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # Its sandbox will not start as root. It sees only our own pages.
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-background-networking",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--hide-scrollbars",
]
KEY_CODES = {"Tab": 9, "Enter": 13, "ArrowRight": 39, "ArrowDown": 40, "/": 191}
CONTROL = 2


class Browser:
    def __init__(self, directory):
        # Chromium wants its commands on descriptor 3, and answers on 4.
        redirect = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh"]
        self.log_path = directory / "log"
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [*redirect, CHROMIUM, *FLAGS, f"--user-data-dir={directory / 'profile'}"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        self.events = []
        self._pending = b""
        self._last_id = 0

    def _receive(self):
        while b"\0" not in self._pending:
            assert select.select([self.process.stdout], [], [], PATIENCE_S)[0], "Chromium hangs"
            piece = os.read(self.process.stdout.fileno(), 1 << 20)
            assert piece, f"Chromium ended:\n{self.log_path.read_text()}"
            self._pending += piece
        message, self._pending = self._pending.split(b"\0", 1)
        return json.loads(message)

    def call(self, method, session=None, **params):
        self._last_id += 1
        command = {"id": self._last_id, "method": method, "params": params}
        command |= {"sessionId": session} if session else {}
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        self.process.stdin.flush()
        while (message := self._receive()).get("id") != self._last_id:
            self.events.append(message)
        assert "error" not in message, (method, message["error"])
        return message["result"]

    def close(self):
        """Chromium ends, with its helpers, once the pipe does."""
        self.process.stdin.close()
        try:
            self.process.wait(PATIENCE_S)
        finally:
            self.process.kill()
            self.process.stdout.close()


class Page:
    """A tab. An element is named by a CSS selector and, if need be, by its text."""

    def __init__(self, browser):
        self.browser = browser
        self.target = browser.call("Target.createTarget", url="about:blank")["targetId"]
        attached = browser.call("Target.attachToTarget", targetId=self.target, flatten=True)
        self.session = attached["sessionId"]
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(1440, 900)

    def call(self, method, **params):
        return self.browser.call(method, self.session, **params)

    def close(self):
        self.browser.call("Target.closeTarget", targetId=self.target)
        self.browser.events.clear()

    def events(self, method):
        self.browser.call("Browser.getVersion")  # Events are only read during a call.
        events = (event for event in self.browser.events if event.get("method") == method)
        return [event["params"] for event in events if event.get("sessionId") == self.session]

    def faults(self):
        """Uncaught exceptions, and what the browser logged as errors, apart from HTTP statuses."""
        logged = [event["entry"] for event in self.events("Log.entryAdded")]
        errors = [e for e in logged if e["level"] == "error" and e["source"] != "network"]
        return self.events("Runtime.exceptionThrown") + errors

    def requested_urls(self):
        return [event["request"]["url"] for event in self.events("Network.requestWillBeSent")]

    def resize(self, width, height, scale=1):
        metrics = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **metrics)

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", features=features)

    def open(self, url):
        loads = len(self.events("Page.loadEventFired"))
        if self.call("Page.navigate", url=url).get("loaderId"):
            wait_for(lambda: len(self.events("Page.loadEventFired")) > loads, f"{url} to load")

    def evaluate(self, expression):
        reply = self.call(
            "Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True
        )
        assert "exceptionDetails" not in reply, reply["exceptionDetails"]
        return reply["result"].get("value")

    def each(self, selector, expression):
        """The expression's value for each element `e` that the selector finds."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.map((e) => ({expression}))")

    def texts(self, selector):
        return self.each(selector, "e.textContent")

    def until(self, condition, what):
        try:
            return wait_for(lambda: self.faults() or condition(), what)
        except AssertionError as error:
            shown = self.evaluate("document.querySelector('main').innerText")
            raise AssertionError(f"{error}; the page shows:\n{shown}") from None
        finally:
            assert not self.faults()

    def wait(self, selector, text=""):
        """Waits for such an element to hold the text, and gives the texts of all."""

        def found():
            texts = self.texts(selector)
            return any(text in each for each in texts) and texts

        return self.until(found, f"{selector} with {text!r}")

    def click(self, selector, text=None):
        """With the mouse, so the element must be visible, and have nothing over it."""
        centre = f"""(() => {{
            const text = {json.dumps(text)};
            const e = [...document.querySelectorAll({json.dumps(selector)})]
                .find((e) => text === null || e.textContent === text);
            if (!e || e.disabled) return null;
            e.scrollIntoView({{block: "nearest"}});
            const box = e.getClientRects()[0];
            const point = box && {{x: box.x + box.width / 2, y: box.y + box.height / 2}};
            return point && e.contains(document.elementFromPoint(point.x, point.y)) && point;
        }})()"""
        point = self.until(lambda: self.evaluate(centre), f"{selector} {text!r} to be in reach")
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **point)

    def press(self, key, modifiers=0):
        text = "" if modifiers else {"Enter": "\r", "/": "/"}.get(key, "")
        event = {"key": key, "windowsVirtualKeyCode": KEY_CODES[key], "modifiers": modifiers}
        self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
        self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def type(self, text):
        self.call("Input.insertText", text=text)

    def fill(self, selector, text):
        self.wait(selector)
        self.each(selector, "e.focus(), e.select()")
        self.type(text)

    def choose(self, selector, value):
        self.until(lambda: self.each(f"{selector}:enabled", "true"), selector)
        self.each(selector, f"e.value = {json.dumps(value)}, e.dispatchEvent(new Event('change'))")

    def drop(self, *paths):
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            self.call("Input.dispatchDragEvent", type=kind, x=200, y=200, data=data)

    def pick(self, *paths):
        """Answers the file chooser that the page has opened."""
        choosers = self.until(lambda: self.events("Page.fileChooserOpened"), "a file chooser")
        node = choosers[-1]["backendNodeId"]
        self.call("DOM.setFileInputFiles", files=list(map(str, paths)), backendNodeId=node)

    def screenshot(self, path):
        self.evaluate("new Promise((f) => requestAnimationFrame(() => requestAnimationFrame(f)))")
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

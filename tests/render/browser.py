"""Drives Chromium through its debugging pipe. Host name resolution is disabled."""

import base64
import itertools
import json
import select
import subprocess

TIMEOUT_SECONDS = 120
FLAGS = [
    "--headless",
    "--no-sandbox",  # containers and CI run as root
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
]


class Browser:
    def __init__(self, program, profile_directory):
        # Chromium reads commands from descriptor 3 and replies on descriptor 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program]
        self.process = subprocess.Popen(
            [*command, *FLAGS, f"--user-data-dir={profile_directory}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.request_ids = itertools.count(1)
        self.buffer = b""
        self.events = []
        self.session = {}
        target = self.send_command("Target.createTarget", url="about:blank")
        self.session = self.send_command("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.send_command(f"{domain}.enable")

    def close(self):
        self.process.stdin.close()
        self.process.stdout.close()
        self.process.terminate()
        self.process.wait()

    def send_command(self, method, **params):
        request_id = next(self.request_ids)
        message = {"id": request_id, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        while (reply := self._receive()).get("id") != request_id:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def _receive(self):
        while b"\0" not in self.buffer:
            readable, _, _ = select.select([self.process.stdout], [], [], TIMEOUT_SECONDS)
            assert readable, f"Chromium sent nothing for {TIMEOUT_SECONDS} s"
            chunk = self.process.stdout.read(2**20)
            assert chunk, "Chromium closed its debugging pipe"
            self.buffer += chunk
        message, self.buffer = self.buffer.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def get_events(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path):
        self.events.clear()
        self.send_command("Page.navigate", url=path.as_uri())
        while not self.get_events("Page.loadEventFired"):
            self._receive()

    def evaluate(self, expression):
        reply = self.send_command("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def get_texts(self, selector):
        nodes = f"document.querySelectorAll({json.dumps(selector)})"
        return self.evaluate(f"Array.from({nodes}, node => node.textContent)")

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.send_command("Emulation.setDeviceMetricsOverride", **size)

    def print_pdf(self):
        return base64.b64decode(self.send_command("Page.printToPDF")["data"])

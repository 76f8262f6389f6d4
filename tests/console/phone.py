"""The console in Chromium, at a phone's size and by touch."""

import os
from pathlib import Path

from playwright.sync_api import expect

from tests.console.rig import PATIENCE

PHONE = {"viewport": {"width": 375, "height": 553}, "has_touch": True, "is_mobile": True}
# What the browser itself logs while the station cannot be reached.
LOST = ("WebSocket connection", "Failed to load resource: net::")


class Phone:
    def __init__(self, context, network):
        context.set_default_timeout(1000 * PATIENCE)
        self.network, self.page, self.errors = network, context.new_page(), []
        self.stop_box = None
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", self._note)
        self.page.goto(network.url)

    def _note(self, message):
        if message.type == "error" and not message.text.startswith(LOST):
            self.errors.append(message.text)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def tap(self, name):
        self.button(name).tap()

    def sees(self, title):
        expect(self.page.get_by_role("heading", level=1)).to_have_text(title)

    def survives(self, title, moves=lambda: None):
        """The screen is the same after a reload and a lost connection, and nothing has moved."""
        self.sees(title)
        before = moves()
        self.page.reload()
        self.sees(title)
        with self.network.down():
            expect(self.page.locator("#lost")).to_be_visible()
            expect(self.page.locator("#choices button:enabled")).to_have_count(0)
        expect(self.page.locator("#lost")).to_be_hidden()
        self.sees(title)
        assert moves() == before
        for each in self.page.locator("#choices button, #stop:visible, footer").all():
            expect(each).to_be_in_viewport(ratio=0.99)
        self.keeps_stops_place()
        self.photograph(title)

    def keeps_stops_place(self):
        """Wherever a finger lands on Stop, it lands on no other button in any other screen."""
        stop = self.page.locator("#stop")
        if stop.is_visible():
            self.stop_box = stop.bounding_box()
        elif self.stop_box:
            step = self.page.locator("#step").bounding_box()
            assert step["y"] + step["height"] <= self.stop_box["y"]

    def photograph(self, name):
        """With CONSOLE_SCREENSHOTS, keeps a light and a dark picture in that folder."""
        if folder := os.environ.get("CONSOLE_SCREENSHOTS"):
            self.page.wait_for_timeout(800)
            for scheme in ("dark", "light"):
                self.page.emulate_media(color_scheme=scheme)
                self.page.screenshot(path=Path(folder, f"{name.strip('?')}-{scheme}.png"))

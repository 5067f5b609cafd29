import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import Page, sync_playwright

_NO_BACKGROUND_TRAFFIC = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
_AXE = Path(__file__).parents[1] / "node_modules/axe-core/axe.min.js"
SCREENS = {
    "phone": {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True},
    "desk": {"viewport": {"width": 1280, "height": 800}},
}


@pytest.fixture(params=SCREENS)
def screen(request):
    return SCREENS[request.param]


@pytest.fixture(scope="module")
def browser():
    executable = os.environ.get("TREEGAUGE_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.fail("These tests need Chromium. Install it (apt install chromium), or set TREEGAUGE_CHROMIUM.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=_NO_BACKGROUND_TRAFFIC)


@dataclass
class Shown:
    page: Page
    problems: list[str] = field(default_factory=list)

    def figure(self, title):
        return self.page.locator("figure").filter(has=self.page.get_by_role("heading", name=title, exact=True))

    def marks(self, title):
        return self.figure(title).locator('[role="graphics-symbol"][aria-label]')

    def points(self, title):
        """Each hoverable mark's label, and its centre in percent of the plotting area, from the bottom left."""
        return self.marks(title).evaluate_all(
            """marks => marks.map(mark => {
                const area = mark.closest("svg").querySelector(".role-frame path.background").getBoundingClientRect();
                const box = mark.getBoundingClientRect();
                return [
                    mark.getAttribute("aria-label"),
                    100 * (box.left + box.width / 2 - area.left) / area.width,
                    100 * (area.bottom - box.top - box.height / 2) / area.height,
                ];
            })"""
        )

    def lines(self, title):
        """The corners of each line in percent of the plotting area, the line on top first."""
        corners = (
            self.figure(title)
            .locator(".mark-line path")
            .evaluate_all(
                """paths => paths.toReversed().map(path => {
                const { width, height } = path.closest("svg").querySelector(".role-frame path.background").getBBox();
                const corners = path.getAttribute("d").slice(1).split("L").map(pair => pair.split(",").map(parseFloat));
                return corners.map(([x, y]) => [100 * x / width, 100 - 100 * y / height]);
            })"""
            )
        )
        return list(map(np.array, corners))

    def spot(self, title, x, y):
        """A place in a chart, given in percent of its plotting area, on the screen."""
        self.figure(title).scroll_into_view_if_needed()
        area = self.figure(title).locator(".role-frame path.background").first.bounding_box()
        return area["x"] + area["width"] * x / 100, area["y"] + area["height"] * (1 - y / 100)

    def hover(self, mark):
        mark.scroll_into_view_if_needed()
        box = mark.bounding_box()
        self.page.mouse.move(box["x"] + box["width"] / 2 + 1, box["y"] + box["height"] / 2)
        return self.page.locator("#readout")

    def cells(self, selector):
        rows = self.page.locator(selector).locator("tr")
        return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))")

    def read(self, selector="#readout"):
        """A readout's table, by the names of its rows."""
        return {name: values for name, *values in self.cells(selector)}

    def cautions(self):
        return [text.removeprefix("Caution: ") for text in self.page.locator("header .caution p").all_inner_texts()]

    def check(self):
        """It has no finding of axe-core's, and needs no sideways scrolling."""
        if not _AXE.exists():
            pytest.fail("These tests need axe-core: run `npm install` in tests/.")
        self.page.evaluate(_AXE.read_text(encoding="utf-8"))
        found = self.page.evaluate("axe.run({ resultTypes: ['violations'] })")["violations"]
        assert [(finding["id"], finding["nodes"][0]["html"][:200]) for finding in found] == []
        assert self.page.evaluate("document.documentElement.scrollWidth") == self.page.viewport_size["width"]

    def text(self):
        return self.page.locator("body").text_content()


@pytest.fixture
def show(browser, tmp_path):
    """Opens HTML, or a file of it. Any request, console message, error or dialog then fails the test."""
    opened = []

    def show(html, **options):
        file = html if isinstance(html, Path) else tmp_path / f"page{len(opened)}.html"
        if file is not html:
            file.write_text(html, encoding="utf-8")
        shown = Shown(browser.new_page(**{"viewport": {"width": 1100, "height": 900}, "offline": True} | options))
        opened.append(shown)
        report = shown.problems.append
        shown.page.on("request", lambda request: request.url == file.as_uri() or report(f"request: {request.url}"))
        shown.page.on("console", lambda message: report(f"console: {message.text}"))
        shown.page.on("pageerror", lambda error: report(f"error: {error}"))
        shown.page.on("dialog", lambda dialog: (report(f"dialog: {dialog.message}"), dialog.dismiss()))
        shown.page.goto(file.as_uri())
        return shown

    yield show
    for shown in opened:
        shown.page.close()
    assert [problem for shown in opened for problem in shown.problems] == []

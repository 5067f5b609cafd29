import os
import shutil
from dataclasses import dataclass, field

import pytest
from playwright.sync_api import Page, sync_playwright

_NO_BACKGROUND_TRAFFIC = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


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

    def hover(self, mark):
        mark.scroll_into_view_if_needed()
        box = mark.bounding_box()
        self.page.mouse.move(box["x"] + box["width"] / 2 + 1, box["y"] + box["height"] / 2)
        return self.page.locator("#hover")

    def text(self):
        return self.page.locator("body").text_content()


@pytest.fixture
def show(browser, tmp_path):
    """Opens HTML from a file. Any request, console message, error or dialog then fails the test."""
    opened = []

    def show(html, **options):
        file = tmp_path / f"page{len(opened)}.html"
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

"""The README's picture, from the reports of `make demo`: python docs/images/draw.py [OUT]. It needs Chromium."""

import base64
import os
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

OUT = Path(sys.argv[1] if len(sys.argv) > 1 else "out/demo").absolute()
# Each panel's run, the width of its screen, and the parts of the page that it leaves out.
PANELS = [
    ("ames-forest", 400, "header > p, .headlines div:nth-child(n + 3), .notes, summary, figcaption p"),
    ("births-tree", 900, "header, .section:not(:first-child), .controls, .leaves .quiet"),
    ("births-gain", 400, "header, figure:not(:first-child), .sheet, .section:not(:first-child), .answer > div"),
]
HEIGHT = 760

with sync_playwright() as playwright:
    executable = os.environ.get("TREEGAUGE_CHROMIUM") or shutil.which("chromium")
    page = playwright.chromium.launch(executable_path=executable).new_page(device_scale_factor=1.25)
    panels = []
    for run_id, width, hidden in PANELS:
        page.set_viewport_size({"width": width, "height": HEIGHT})
        page.goto((OUT / "files" / run_id / "report.html").as_uri())
        tight = "body { padding-top: 16px } .section:first-child { margin: 0; padding: 0; border: 0 }"
        page.add_style_tag(content=f"nav, {hidden} {{ display: none }} {tight}")
        picture = base64.b64encode(page.screenshot()).decode()
        style = "border: 1px solid #c9d2db; border-radius: 10px"
        panels.append(f'<img src="data:image/png;base64,{picture}" width="{width}" style="{style}">')
    page.goto("about:blank")
    page.set_content(f'<div style="display: flex; gap: 16px; width: max-content">{"".join(panels)}</div>')
    page.locator("div").screenshot(path=Path(__file__).with_name("demo.png"))

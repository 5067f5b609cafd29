"""The README's picture, from the runs that `make demo` stored: python docs/images/draw.py [OUT]. It needs Pillow."""

import io
import sys
from dataclasses import replace
from pathlib import Path

from PIL import Image

from treegauge.output.reader import stored_run
from treegauge.render.plots import plot
from treegauge.spark.storage import locate

OUT = locate(sys.argv[1] if len(sys.argv) > 1 else "out/demo")
CHARTS = [
    ("ames-forest", "importance", {"top": 14}, "What sets the price of a house in Ames?", "Forest importance"),
    ("births-tree", "tree", {}, "Which births have a low weight?", "CART tree"),
    ("births-gain", "gain", {}, "How well do its four leaves find them?", "Gain chart"),
]
HEIGHT, GAP = 640, 40

panels = []
for run_id, name, choices, title, note in CHARTS:
    chart = replace(plot(stored_run(OUT, run_id)[1], name, **choices), title=title, note=note)
    panel = Image.open(io.BytesIO(chart.png(scale=3)))
    panels.append(panel.resize((panel.width * HEIGHT // panel.height, HEIGHT)))
picture, left = Image.new("RGB", (sum(panel.width + GAP for panel in panels) - GAP, HEIGHT), "white"), 0
for panel in panels:
    picture.paste(panel, (left, 0))
    left += panel.width + GAP
picture.quantize(128, Image.Quantize.MAXCOVERAGE).save(Path(__file__).with_name("demo.png"), optimize=True)

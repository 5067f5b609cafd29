"""A chart, and its drawing as SVG or PNG."""

import os
import textwrap
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePath
from typing import Any

import vl_convert

from treegauge.errors import UserError
from treegauge.redaction import redact
from treegauge.spark.storage import locate

Spec = dict[str, Any]

INK, MUTED, FAINT = "#1c2733", "#5b6877", "#e4e8ec"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#6a51a3", "#8c8c3e")
GREY = "#9aa5b1"
WIDTH = 440
FONT = "Arial, Liberation Sans, Helvetica, sans-serif"

_GUIDE = {"labelFont": FONT, "labelFontSize": 12.5, "labelColor": MUTED, "aria": False}
_GUIDE |= {"titleFont": FONT, "titleFontSize": 13, "titleFontWeight": "normal", "titleColor": INK}
_CONFIG = {
    "background": "white",
    "padding": 6,
    "axis": {**_GUIDE, "gridColor": FAINT, "domainColor": GREY, "tickColor": GREY, "titlePadding": 8},
    "legend": {**_GUIDE, "labelColor": INK, "orient": "bottom", "labelLimit": 0, "offset": 10, "columnPadding": 14},
    "text": {"font": FONT, "fontSize": 12.5, "fill": INK},
    "title": {"font": FONT, "fontSize": 15, "color": INK, "anchor": "start", "offset": 12}
    | {"subtitleFont": FONT, "subtitleFontSize": 12, "subtitleColor": MUTED},
    "style": {"cell": {"stroke": None}},
}


@dataclass(frozen=True)
class Chart:
    """It shows itself in a notebook. `spec` is its Vega-Lite definition with the data; the tree's is Vega."""

    title: str
    note: str
    spec: Spec = field(repr=False)
    wide: bool = field(default=False, repr=False)
    # For a chart of gain curves: what the page's script finds on x and y, and the ends of y.
    axes: Spec | None = field(default=None, repr=False)

    def svg(self, titled: bool = True) -> str:
        spec = {**self.spec, "config": _CONFIG}
        if titled:
            spec["title"] = {"text": textwrap.wrap(self.title, 52), "subtitle": textwrap.wrap(self.note, 72) or ""}
        draw = vl_convert.vega_to_svg if "marks" in spec else vl_convert.vegalite_to_svg
        return str(draw(spec, allowed_base_urls=[]))

    def png(self, scale: float = 2.0) -> bytes:
        return bytes(vl_convert.svg_to_png(self.svg(), scale=scale))

    def save(self, path: str | os.PathLike[str], scale: float = 2.0) -> None:
        """Write a .png, with `scale` pixels per point, or an .svg."""
        if not isinstance(path, str | os.PathLike):
            raise UserError(f"A {type(path).__name__} is no path. Give a file's name, or call png() or svg().")
        target = locate(os.fspath(path))
        suffix = PurePath(target.name).suffix.lower()
        if suffix not in (".png", ".svg"):
            raise UserError(f"Cannot tell the format of {str(target)!r}. End the name in .png or .svg.")
        content = self.png(scale) if suffix == ".png" else self.svg().encode()
        try:
            target.parent.make_folder()
            target.write_bytes(content)
        except (OSError, ValueError) as error:
            reason = redact(str(error)).rstrip(". ")
            raise UserError(f"Cannot write {target}: {reason}. Give a path that you may write to.") from None

    def _repr_svg_(self) -> str:
        return self.svg()

    def _repr_html_(self) -> str:
        return self.svg()


@cache
def warm_up() -> None:
    """Start the engine that draws."""
    Chart("", "", {"mark": "text", "data": {"values": [{}]}, "encoding": {"text": {"value": "a"}}}).svg()

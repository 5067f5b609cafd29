"""The tree as boxes and branches. Vega lays it out."""

import re
import textwrap
from typing import Any

from treegauge.render.charts.chart import GREY, MUTED, PALETTE, Chart, Spec
from treegauge.render.charts.shapes import NAME, naming
from treegauge.render.outline import Outline
from treegauge.render.run import Row, Run
from treegauge.render.wording import label, left_out, number, share

MOST_TIPS, MOST_DEPTH = 20, 5
# A tree with more tips is too wide for a page, and is laid on its side.
_MOST_TIPS_ACROSS = 7
_BOX_WIDTH, _PAD, _LINE, _BAR = 148, 8, 15, 7
_LETTERS = 20


def diagram(run: Run, leaves: int = MOST_TIPS, depth: int | None = None) -> Chart | None:
    outline = Outline(run)
    if not outline.nodes:
        return None
    across = min(leaves, len(outline.leaves)) <= _MOST_TIPS_ACROSS
    nodes = outline.top(leaves, depth or (_MOST_TIPS_ACROSS if across else MOST_DEPTH))
    training, test = outline.classes(nodes), outline.classes(nodes, "test")
    colours = outline.colours(training[nodes[0]["node_id"]])
    conditions = [_wrapped(outline.condition(node, 3 * _LETTERS)) for node in nodes]

    boxes = []
    for node, condition, bar in zip(nodes, conditions, outline.bars(nodes, training), strict=True):
        classes = training[node["node_id"]]
        boxes.append(
            {"id": node["node_id"], "parent": node["parent_id"], "condition": condition}
            | {"figures": [f"{number(node['cases'])} cases", outline.outcome(node, classes, 11)]}
            | {"kind": outline.kind(node) or f"{outline.leaves_below[node['node_id']]:,} leaves"}
            | {"leaf": node["terminal_node"] is not None, "folded": node["folded"]}
            | {"bar": bar, "hover": _hover(outline, node, classes, test[node["node_id"]])}
        )
    spec = _layout(boxes, max(map(len, conditions)), across)
    if colours:
        names = [label(name, 24) for name in colours]
        others = len(training[nodes[0]["node_id"]]) > len(colours)
        spec |= _legend(label(run.response, 40), names + ["other classes"] * others, [*colours.values(), GREY])
    shown = "class shares" if colours else "prediction, from the lowest shown to the highest"
    note = f"Each box has its training cases, and a bar for its {shown}. "
    note += left_out(len(nodes), len(outline.nodes), "the top {} nodes", "nodes")
    return Chart(f"Tree for {label(run.response)}", note.strip(), spec, wide=True)


def _wrapped(condition: str) -> list[str]:
    """Lines break at spaces, and in a long name after an underscore, a point or a small letter before a capital."""
    lines = [""]
    for word in re.findall(r"\S+\s*", condition):
        for part in re.split(r"(?<=[_.a-z])(?=[A-Z])|(?<=[_.])(?=[a-z])", word) if len(word) > _LETTERS else [word]:
            if len(lines[-1] + part.rstrip()) > _LETTERS:
                lines.append("")
            lines[-1] += part
    return [piece for line in lines for piece in textwrap.wrap(line, _LETTERS)] or [""]


def _hover(outline: Outline, node: Row, training: dict[str, Row], test: dict[str, Row]) -> str:
    lines = [
        f"{outline.kind(node).capitalize() or 'Inner node'} (node_id {node['node_id']})",
        label(" and ".join(outline.words(node)), 400),
    ]
    if not training:
        figures = {"Cases": "cases", "Prediction": "prediction", "Std. dev.": "std_dev"}
        return "\n".join(lines + [f"{name}\t{number(node[column])}" for name, column in figures.items()])
    lines += [f"Predicts {label(node['predicted_class'])}", "Class\tTraining" + "\tTest" * bool(test)]
    for name in sorted(training, key=lambda name: -training[name]["cases"])[:8]:
        rows = [classes[name] for classes in (training, test) if name in classes]
        lines.append("\t".join([label(name, 30), *(f"{number(r['cases'])} ({share(r['probability'])})" for r in rows)]))
    return "\n".join(lines)


def _mark(kind: str, data: str, **channels: Any) -> Spec:
    """A channel given as text is a Vega expression."""
    encoded = {name: {"signal" if isinstance(value, str) else "value": value} for name, value in channels.items()}
    return {"type": kind, "from": {"data": data}, "aria": "description" in channels, "encode": {"enter": encoded}}


def _text(field: str, below_top: int, **style: Any) -> Spec:
    style = {"fontSize": 12, "lineHeight": _LINE, "baseline": "'top'", "limit": _BOX_WIDTH - _PAD - 2} | style
    return _mark("text", "boxes", text=f"datum.{field}", x=f"datum.x + {_PAD}", y=f"datum.y + {below_top}", **style)


def _layout(boxes: list[Row], condition_lines: int, across: bool) -> Spec:
    condition_top = _PAD + 12
    figures_top = condition_top + _LINE * condition_lines + 1
    bar_top = figures_top + 2 * _LINE + 1
    height = bar_top + _BAR + _PAD
    if across:
        steps, axes = [_BOX_WIDTH + 10, height + 28], ["x", "y"]
        dx, dy, turns = _BOX_WIDTH // 2, height, f"'v14H' + (datum.target.x + {_BOX_WIDTH // 2}) + 'v14'"
    else:
        steps, axes = [height + 8, _BOX_WIDTH + 20], ["y", "x"]
        dx, dy, turns = _BOX_WIDTH, height // 2, f"'h10V' + (datum.target.y + {height // 2}) + 'h10'"
    placing = [
        {"type": "stratify", "key": "id", "parentKey": "parent"},
        {"type": "tree", "method": "tidy", "nodeSize": steps, "separation": False, "as": [*axes, "level", "below"]},
        # The root is at 0 with nodes on both sides, but the legend and the title expect a corner there.
        {"type": "joinaggregate", "fields": [axes[0]], "ops": ["min"], "as": ["edge"]},
        {"type": "formula", "as": axes[0], "expr": f"datum.{axes[0]} - datum.edge"},
    ]
    branch = f"'M' + (datum.source.x + {dx}) + ',' + (datum.source.y + {dy}) + {turns}"
    box = _mark(
        "rect",
        "boxes",
        description="datum.hover",
        x="datum.x",
        y="datum.y",
        width=_BOX_WIDTH,
        height=height,
        cornerRadius=5,
        fill="datum.leaf ? '#eef5fa' : 'white'",
        stroke=f"datum.leaf ? {PALETTE[0]!r} : {GREY!r}",
        strokeDash="datum.folded ? [4, 3] : [1, 0]",
    )
    start, end = (f"datum.x + {_PAD} + {_BOX_WIDTH - 2 * _PAD} * datum.bar.{side}" for side in ("start", "end"))
    return {
        "autosize": "pad",
        "data": [
            {"name": "boxes", "values": boxes, "transform": placing},
            {"name": "branches", "source": "boxes", "transform": [{"type": "treelinks"}]},
            {"name": "bars", "source": "boxes", "transform": [{"type": "flatten", "fields": ["bar"]}]},
        ],
        "marks": [
            _mark("path", "branches", path=branch, stroke=repr(GREY), strokeWidth=1.3),
            box,
            _text("kind", _PAD - 2, fontSize=11, fill=repr(MUTED)),
            _text("condition", condition_top, fontWeight="'bold'"),
            _text("figures", figures_top),
            _mark("rect", "bars", fill="datum.bar.colour", x=start, x2=end, y=f"datum.y + {bar_top}", height=_BAR),
        ],
    }


def _legend(title: str, names: list[str], colours: list[str]) -> Spec:
    labels = {"labels": {"update": {"text": {"signal": NAME}}}}
    legend = {"fill": "classes", "title": title, "titleOrient": "left", "symbolType": "square", "encode": labels}
    return {
        "signals": naming(names),
        "scales": [{"name": "classes", "type": "ordinal", "domain": list(range(len(names))), "range": colours}],
        "legends": [legend | {"direction": "horizontal", "columns": 5, "orient": "top"}],
    }

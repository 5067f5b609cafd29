"""The tree as boxes and branches. Vega lays it out."""

import textwrap
from typing import Any

from treegauge.render.charts.chart import FAINT, GREY, MUTED, PALETTE, Chart, Spec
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
    colours = _class_colours(run, training[nodes[0]["node_id"]])
    conditions = [_wrapped(node["condition"]) for node in nodes]
    predictions = [node["prediction"] for node in nodes if node["prediction"] is not None]

    boxes = []
    for node, condition in zip(nodes, conditions, strict=True):
        classes = training[node["node_id"]]
        boxes.append(
            {"id": node["node_id"], "parent": node["parent_id"], "condition": condition}
            | {"figures": [f"{number(node['cases'])} cases", outline.outcome(node, classes, 11)]}
            | {"kind": outline.kind(node) or f"{outline.leaves_below[node['node_id']]:,} leaves"}
            | {"leaf": node["terminal_node"] is not None, "folded": node["folded"]}
            | {"bar": _class_bar(classes, colours) if classes else _value_bar(node["prediction"], predictions)}
            | {"hover": _hover(outline, node, classes, test[node["node_id"]])}
        )
    spec = _layout(boxes, max(map(len, conditions)), across)
    if colours:
        names = [label(name, 24) for name in colours]
        others = len(training[nodes[0]["node_id"]]) > len(colours)
        spec |= _legend(label(run.response, 40), names + ["other classes"] * others, [*colours.values(), GREY])
    bar = "class shares" if colours else "prediction, from the lowest shown to the highest"
    note = f"Each box has its training cases, and a bar for its {bar}. "
    note += left_out(len(nodes), len(outline.nodes), "the top {} nodes", "nodes")
    return Chart(f"Tree for {label(run.response)}", note.strip(), spec, wide=True)


def _wrapped(condition: str) -> list[str]:
    return textwrap.wrap(label(condition, 300), _LETTERS, max_lines=3, placeholder=" …", break_on_hyphens=False) or [""]


def _class_colours(run: Run, root: dict[str, Row]) -> dict[str, str]:
    if run.lead_event in root and len(root) == 2:
        return {
            name: PALETTE[0] if name == run.lead_event else "#c9d2db"
            for name in sorted(root, key=lambda name: name != run.lead_event)
        }
    largest = sorted(root, key=lambda name: -root[name]["cases"])[: len(PALETTE)]
    return dict(zip((name for name in root if name in largest), PALETTE, strict=False))


def _class_bar(classes: dict[str, Row], colours: dict[str, str]) -> list[Row]:
    parts, start = [], 0.0
    for name, colour in colours.items():
        end = start + ((classes[name]["probability"] or 0) if name in classes else 0)
        parts.append({"start": start, "end": end, "colour": colour})
        start = end
    return [{"start": 0, "end": 1, "colour": GREY}, *parts]


def _value_bar(prediction: float, predictions: list[float]) -> list[Row]:
    low, high = min(predictions), max(predictions)
    end = 0.03 + 0.97 * (prediction - low) / (high - low) if high > low else 1
    return [{"start": 0, "end": 1, "colour": FAINT}, {"start": 0, "end": end, "colour": PALETTE[0]}]


def _hover(outline: Outline, node: Row, training: dict[str, Row], test: dict[str, Row]) -> str:
    lines = [f"{outline.kind(node).capitalize() or 'Inner node'} (node_id {node['node_id']})", outline.path(node, 6)]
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

"""A tree's nodes, linked up. Trees may be thousands deep, so nothing here recurses."""

import heapq
from collections import defaultdict
from itertools import accumulate, pairwise

from treegauge.progress import printable
from treegauge.render.charts.chart import FAINT, GREY, PALETTE
from treegauge.render.run import Row, Run
from treegauge.render.wording import counted, label, natural_order, number, share


class Outline:
    def __init__(self, run: Run) -> None:
        self.run = run
        # The rules of a deep tree are very long, and few are shown.
        rows = run.table("nodes").drop_columns(["rule"]).to_pylist()
        self.nodes: dict[str, Row] = {
            row["node_id"]: row | {"place": place} for place, row in sorted(enumerate(rows), key=_preorder)
        }
        self.leaves = [node for node in self.nodes.values() if node["terminal_node"] is not None]
        self._predictors = sorted(run.table("importance")["predictor"].to_pylist(), key=len, reverse=True)
        self.children: dict[str | None, list[Row]] = defaultdict(list)
        self.leaves_below: dict[str | None, int] = defaultdict(int)
        for node in reversed(self.nodes.values()):
            self.children[node["parent_id"]].insert(0, node)
            self.leaves_below[node["node_id"]] += node["terminal_node"] is not None
            self.leaves_below[node["parent_id"]] += self.leaves_below[node["node_id"]]

    def top(self, tips: int, depth: int) -> list[Row]:
        """The top of the tree in preorder, opening the largest nodes first. A node left closed is marked `folded`."""
        opened: set[str | None] = {None}
        waiting = [(0.0, node["node_id"]) for node in self.children[None]]
        while waiting and len(opened) < tips:
            node = self.nodes[heapq.heappop(waiting)[1]]
            if node["terminal_node"] is None and node["depth"] - self.nodes["1"]["depth"] < depth:
                opened.add(node["node_id"])
                for child in self.children[node["node_id"]]:
                    heapq.heappush(waiting, (-child["cases"], child["node_id"]))
        return [
            node | {"folded": node["terminal_node"] is None and node["node_id"] not in opened}
            for node in self.nodes.values()
            if node["parent_id"] in opened
        ]

    def classes(self, nodes: list[Row], validation: str = "training") -> dict[str, dict[str, Row]]:
        """By node id and class, its cases and their share of the node."""
        found: dict[str, dict[str, Row]] = defaultdict(dict)
        rows = self.run.rows("node_classes", validation=validation, node_id=[node["node_id"] for node in nodes])
        for row in sorted(rows, key=lambda row: natural_order(row["class_label"])):
            found[row["node_id"]][row["class_label"]] = row
        return found

    def outcome(self, node: Row, classes: dict[str, Row], most: int = 30) -> str:
        """A node's prediction, or the share of the event, or else of its commonest class."""
        if not classes:
            return f"predicts {number(node['prediction'])}"
        shown = classes.get(self.run.lead_event or "") or max(classes.values(), key=lambda row: row["cases"] or 0)
        name = label(shown["class_label"], most)
        return f"{share(shown['probability'])} are {'class ' * name.isdigit()}{name}"

    def kind(self, node: Row) -> str:
        if node["terminal_node"] is not None:
            return f"leaf {node['terminal_node']}"
        return f"{counted(self.leaves_below[node['node_id']], 'leaf', 'leaves')} below" if node.get("folded") else ""

    def colours(self, root: dict[str, Row]) -> dict[str, str]:
        """For the event and the other class, or for the largest classes."""
        event = self.run.lead_event
        if event in root and len(root) == 2:
            return {name: PALETTE[0] if name == event else "#c9d2db" for name in sorted(root, key=event.__ne__)}
        largest = sorted(root, key=lambda name: -root[name]["cases"])[: len(PALETTE)]
        return dict(zip((name for name in root if name in largest), PALETTE, strict=False))

    def bars(self, nodes: list[Row], classes: dict[str, dict[str, Row]]) -> list[list[Row]]:
        """For each node, the parts of a bar: its class shares, or its prediction from the lowest to the highest."""
        if not (colours := self.colours(classes[nodes[0]["node_id"]])):
            low, high = (end(node["prediction"] for node in nodes) for end in (min, max))
            ends = [0.03 + 0.97 * (node["prediction"] - low) / (high - low) if high > low else 1 for node in nodes]
            return [_parts([(end, PALETTE[0])], FAINT) for end in ends]
        return [
            _parts([(own[name]["probability"] or 0, colour) for name, colour in colours.items() if name in own], GREY)
            for own in (classes[node["node_id"]] for node in nodes)
        ]

    def condition(self, node: Row, most: int | None = None) -> str:
        """If it is too long, a list of levels is cut after a level."""
        whole = printable(node["condition"])
        if most is None or len(whole) <= most:
            return whole
        head, _, _ = whole[:most].rpartition(", ")
        return f"{head}, …}}" if " in {" in head else label(whole, most)

    def words(self, node: Row) -> list[str]:
        """The conditions that lead to a node, without those that a later one implies."""
        found: dict[object, str] = {}
        while node["parent_id"] is not None:
            name = next((name for name in self._predictors if node["condition"].startswith(f"{name} ")), "")
            sign = node["condition"].removeprefix(f"{name} ").partition(" ")[0]
            kind = {"<=": "below", ">": "above", "in": "among", "=": "among"}.get(sign)
            found.setdefault((name, kind) if name and kind else node["node_id"], self.condition(node))
            node = self.nodes[node["parent_id"]]
        return list(found.values())[::-1] or ["all rows"]

    def sql(self, node: Row) -> str:
        rule: str = self.run.table("nodes")["rule"][node["place"]].as_py() or ""
        # The rules of the first release have no heading.
        return (
            rule if not rule or rule.startswith("/*") else f"/* Leaf {node['terminal_node']}, in Spark SQL */\n{rule}"
        )


def _parts(shares: list[tuple[float, str]], rest: str) -> list[Row]:
    ends = [0.0, *accumulate(part for part, _ in shares), 1.0]
    colours = [*(colour for _, colour in shares), rest]
    parts = zip(pairwise(ends), colours, strict=True)
    return [{"start": start, "end": end, "colour": colour} for (start, end), colour in parts if end - start > 1e-6]


def _preorder(entry: tuple[int, Row]) -> int:
    return int(entry[1]["node_id"])

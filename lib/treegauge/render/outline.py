"""A tree's nodes, linked up. Trees may be thousands deep, so nothing here recurses."""

import heapq
from collections import defaultdict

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

    def path(self, node: Row, most: int = 12) -> str:
        """The conditions that lead to a node; of very many, the last."""
        conditions: list[str] = []
        while node["parent_id"] is not None and len(conditions) < most:
            conditions.insert(0, label(node["condition"], 120))
            node = self.nodes[node["parent_id"]]
        if node["parent_id"] is not None:
            conditions.insert(0, f"({counted(node['depth'] - self.nodes['1']['depth'], 'earlier condition')})")
        return " and ".join(conditions) or "all rows"

    def sql(self, node: Row) -> str:
        return str(self.run.table("nodes")["rule"][node["place"]].as_py() or "")


def _preorder(entry: tuple[int, Row]) -> int:
    return int(entry[1]["node_id"])

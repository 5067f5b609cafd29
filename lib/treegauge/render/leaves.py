"""A tree for the page: branches that fold, and a table of the leaves with their whole rules."""

from collections.abc import Callable
from typing import NamedTuple

from markupsafe import escape

from treegauge.render.findings import event_name
from treegauge.render.outline import Outline
from treegauge.render.run import Row
from treegauge.render.wording import fixed, label, left_out, number, share

MOST_TIPS, MOST_DEPTH, MOST_LEAVES = 500, 60, 200
_OPEN_TIPS, _MOST_TIPS_ACROSS, _LONGEST_ACROSS = 16, 6, 60
_MOST_RULE_LETTERS = 1_500_000


class Leaf(NamedTuple):
    number: str
    words: list[str]
    sql: str
    cells: list[str]


class TreeView:
    def __init__(self, outline: Outline) -> None:
        self.outline, self.run = outline, outline.run
        nodes = outline.top(MOST_TIPS, MOST_DEPTH)
        self._training, self._test = outline.classes(nodes), outline.classes(nodes, "test")
        self._root = nodes[0]
        self.colours = outline.colours(self._training[self._root["node_id"]])
        self.leaves = self._listed([node for node in nodes if node["terminal_node"] is not None])
        self.columns = list(self._columns())

        opened = {node["parent_id"] for node in outline.top(_OPEN_TIPS, MOST_DEPTH)}
        listed, bars = {leaf.number for leaf in self.leaves}, outline.bars(nodes, self._training)
        boxes: dict[str | None, Row] = {None: {"children": []}}
        for node, bar in zip(nodes, bars, strict=True):
            boxes[node["node_id"]] = box = {
                "condition": outline.condition(node),
                "cases": number(node["cases"]),
                "outcome": outline.outcome(node, self._training[node["node_id"]], 20),
                "bar": bar,
                "leaf": node["terminal_node"],
                "is_listed": node["terminal_node"] in listed,
                "below": outline.leaves_below[node["node_id"]],
                "is_open": node["node_id"] in opened,
                "children": [],
            }
            boxes[node["parent_id"]]["children"].append(box)
        self.roots = boxes[None]["children"]
        longest = max(len(node["condition"]) for node in nodes)
        self.is_small = len(outline.leaves) <= _MOST_TIPS_ACROSS and longest <= _LONGEST_ACROSS
        self.note = left_out(len(nodes), len(outline.nodes), "the top {} nodes", "nodes")

    def leaves_note(self) -> str:
        order = "the highest prediction" if not self.colours else "the purest"
        if self.run.lead_event is not None:
            order = f"the highest share of {event_name(self.run, self.run.lead_event)} in training"
        is_weighed = self.colours and (self.run.settings.get("priors") != "data" or self.run.settings.get("costs"))
        notes = [
            f"Strongest first: {order}.",
            "Priors and costs weigh the classes, so a leaf need not predict its commonest one." * bool(is_weighed),
            "The SQL also places the rows that lack a value.",
            left_out(len(self.leaves), len(self.outline.leaves), "the {} largest leaves", "nodes"),
        ]
        return " ".join(filter(None, notes))

    def _listed(self, leaves: list[Row]) -> list[Leaf]:
        """As many of the largest as the page has room for, the strongest first."""
        found, room, columns = [], _MOST_RULE_LETTERS, self._columns().values()
        for node in sorted(leaves, key=lambda node: -node["cases"])[:MOST_LEAVES]:
            words, sql = self.outline.words(node), self.outline.sql(node)
            if (room := room - len(escape(sql + "".join(words)))) < 0:
                break
            leaf = Leaf(node["terminal_node"], words, sql, [cell(node) for cell in columns])
            found.append((self._strength(node), leaf))
        return [leaf for _, leaf in sorted(found, key=lambda pair: -pair[0])]

    def _strength(self, node: Row) -> float:
        shares = {name: row["probability"] or 0 for name, row in self._training[node["node_id"]].items()}
        return float(shares.get(self.run.lead_event or "", max(shares.values(), default=node["prediction"])))

    def _columns(self) -> dict[str, Callable[[Row], str]]:
        columns: dict[str, Callable[[Row], str]] = {"Cases": lambda node: number(node["cases"])}
        if not self.colours:
            return columns | {
                "Predicts": lambda node: number(node["prediction"]),
                "Std. dev.": lambda node: number(node["std_dev"]),
            }
        has_event = self.run.lead_event is not None
        columns["Event rate" if has_event else "Training"] = lambda node: self._outcome(node, self._training)
        if self._test[self._root["node_id"]]:
            columns["In test" if has_event else "Test"] = lambda node: self._outcome(node, self._test)
        if has_event and (overall := self._strength(self._root)):
            columns["Lift"] = lambda node: fixed(self._strength(node) / overall, 2)
        return columns | {"Predicts": lambda node: label(node["predicted_class"], 30)}

    def _outcome(self, node: Row, by_node: dict[str, dict[str, Row]]) -> str:
        classes = by_node[node["node_id"]]
        if not any(row["cases"] for row in classes.values()):
            return "no rows"
        event = classes.get(self.run.lead_event or "")
        return share(event["probability"]) if event else self.outline.outcome(node, classes)

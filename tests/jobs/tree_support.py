import numpy as np
import pandas as pd

import treegauge

QUIET = {"quiet": True, "no_report": True}


def grow(data, **options):
    return treegauge.tree(data, **options, **QUIET)


def table(result, name, **where):
    rows = result.to_pandas(name).drop(columns="run_id")
    for column, value in where.items():
        rows = rows[rows[column] == value]
    return rows


def figures(result, validation):
    rows = table(result, "metrics", validation=validation)
    return rows[rows.segment_column.isna()].set_index("metric").estimate


def leaves(result):
    nodes = table(result, "nodes")
    return nodes[nodes.terminal_node.notna()].set_index("terminal_node")


def leaf_counts(result, event):
    """(events, cases) from left to right."""
    events = table(result, "node_classes", validation="training", class_label=event).set_index("node_id").cases
    return [(events[leaf.node_id], leaf.cases) for leaf in leaves(result).itertuples()]


def assert_rules_select(frame, nodes, predictions):
    rules = [f"coalesce({node.rule}, false) AS `{node.node_id}`" for node in nodes.itertuples()]
    selected = frame.selectExpr("row", *rules).toPandas().set_index("row").sort_index()
    terminal, below = predictions.set_index("row").sort_index().terminal_node, {}
    for node in nodes[::-1].itertuples():
        own = below.get(node.node_id, {node.terminal_node})
        below.setdefault(node.parent_id, set()).update(own)
        assert selected[node.node_id].tolist() == terminal.isin(own).tolist(), node.rule


def numbers(rows, seed=0):
    """Predictors that float32 holds, as scikit-learn needs, and weights that leave no two splits tied."""
    random = np.random.default_rng(seed)
    data = pd.DataFrame({name: random.permutation(rows) / 1024 for name in "abc"})
    a, b = data.a / data.a.max(), data.b / data.b.max()
    data["y"] = 3 * (a > 0.5) + 2 * a * b + b + random.normal(size=rows)
    data["label"] = np.array(["low", "mid", "top"])[np.digitize(data.y, [1.5, 4.5])]
    return data.assign(w=random.uniform(0.5, 2, rows), part=np.arange(rows) % 4, row=np.arange(rows))


def mixed(rows, seed=0):
    """Every kind of predictor, with missing values and awkward names."""
    random = np.random.default_rng(seed)
    signal = random.normal(size=rows)

    def near(steps):
        return np.clip(((signal + random.normal(size=rows)) / 5 + 0.5) * steps, 0, steps - 1).astype(int)

    labels = np.array(["O'Brien", "<script>", "a\\b", "${env:HOME}", "=1+1", 'größe "m²"', "x,y", "%_"], object)
    data = pd.DataFrame(
        {
            "a.b": signal + random.normal(size=rows),
            "x`y": labels[near(8)],
            "Order": pd.array(near(40), "Int64"),
            "flag": pd.array(near(2) > 0, "boolean"),
            "day": [np.datetime64("1969-12-20") + days for days in near(30)],
            "moment": pd.Timestamp("2024-03-30", tz="UTC") + pd.to_timedelta(near(50) * 3_600_000_001, "us"),
            "grade": near(5) / 10,
        }
    )
    data["day"] = data.day.dt.date
    data = data.mask(random.random(data.shape) < 0.2)
    return data.assign(y=signal, label=np.where(signal > 0.3, "yes", "no"), row=np.arange(rows))

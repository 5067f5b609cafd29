"""Default forests on held-out rows of public tables: python tests/benchmarks/accuracy.py [--only TABLE...]

`--part defaults` sets them beside peers, and `--part auto` sets `--predictors-per-split auto` beside fixed choices.

Each table is cut to 8,000 rows and dealt into three folds, and a figure is the mean over them. ranger needs R with its
package (Debian's r-cran-ranger). The peers' predictions are kept with the benchmarks' data.
"""

import argparse
import math
import subprocess
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from forest_tables import public
from harness import cached, print_header, print_row
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import r2_score, roc_auc_score

import treegauge

ROWS, FOLDS, TOLERANCE = 8_000, 3, 0.005
# By table: the response, whether it holds classes, and the columns that give it away or name the rows.
TUNED_ON = {
    "ISLR/Caravan": ("Purchase", True),
    "ISLR/Default": ("default", True),
    "modeldata/lending_club": ("Class", True),
    "modeldata/mlc_churn": ("churn", True),
    "modeldata/attrition": ("Attrition", True),
    "modeldata/stackoverflow": ("Remote", True),
    "modeldata/credit_data": ("Status", True),
    "ISLR/OJ": ("Purchase", True),
    "DAAG/spam7": ("yesno", True),
    "modeldata/hpc_data": ("class", True),
    "MASS/fgl": ("type", True),
    "AER/CPS1988": ("wage", False),
    "ISLR/Wage": ("wage", False, "logwage"),
    "AER/NMES1988": ("visits", False),
    "modeldata/concrete": ("compressive_strength", False),
    "ggplot2/diamonds": ("price", False),
    "openintro/ames": ("price", False, "Order", "PID"),
    "modeldata/Sacramento": ("price", False),
}
# These were first run once the defaults were settled.
UNTOUCHED = {
    "AER/HMDA": ("deny", True),
    "openintro/email": ("spam", True, "time"),
    "carData/Chile": ("vote", True),
    "MASS/Boston": ("medv", False),
    "ggplot2/txhousing": ("median", False, "volume"),
}
TABLES = TUNED_ON | UNTOUCHED


def table_of(name):
    """With the response as `y`, and a `fold` that is even in each class."""
    response, has_classes, *dropped = TABLES[name]
    table = public(name).drop(columns=dropped).dropna(subset=response).sample(frac=1, random_state=0)[:ROWS]
    y = table.pop(response)
    table = table.reset_index(drop=True).assign(y=y.astype(str if has_classes else float).to_numpy())
    order = table.y.argsort(kind="stable") if has_classes else table.index
    return table.assign(fold=np.argsort(order.to_numpy()) % FOLDS)


def is_text(column):
    return column.dtype.kind not in "fiu"


def ours(table, is_test, **options):
    """Like each peer, it gives the test rows' predictions, or their probabilities in the order of the classes."""
    rows = table.assign(part=np.where(is_test, "test", "train"), row=table.index)
    task = "classification" if is_text(table.y) else "regression"
    options |= {"response": "y", "task": task, "split": "part", "id": "row", "importance_rows": 100, "quiet": True}
    with treegauge.forest(rows, **options) as result:
        found = result.to_pandas("predictions").query("validation == 'test'").sort_values("row")
    names = [f"probability_{label}" for label in sorted(set(table.y))] if is_text(table.y) else ["prediction"]
    return found[names].to_numpy()


def fitted(learners, x, y, is_test):
    model = learners[is_text(y)].fit(x[~is_test], y[~is_test])
    return model.predict_proba(x[is_test]) if is_text(y) else model.predict(x[is_test])[:, None]


def sklearn(table, is_test):
    """It takes no text, so a level is its number."""
    x = table.drop(columns="y").apply(lambda own: own.astype("category").cat.codes if is_text(own) else own)
    learners = RandomForestRegressor(random_state=0), RandomForestClassifier(random_state=0)
    return fitted(learners, x, table.y, is_test)


def boosted(table, is_test):
    x = table.drop(columns="y").apply(lambda own: own.astype("category") if is_text(own) else own)
    options = {"verbose": -1, "n_jobs": 1, "random_state": 0}
    return fitted((lightgbm.LGBMRegressor(**options), lightgbm.LGBMClassifier(**options)), x, table.y, is_test)


def ranger(table, is_test):
    """It takes no missing value, so that is a level of its own, or the training rows' median."""
    x = table.drop(columns="y").apply(
        lambda c: c.astype(object).fillna("none") if is_text(c) else c.fillna(c[~is_test].median())
    )
    y = "c" + pd.Series(pd.factorize(table.y, sort=True)[0]).astype(str).str.zfill(3) if is_text(table.y) else table.y
    with tempfile.TemporaryDirectory() as folder:
        x.assign(y=y, is_test=is_test.astype(int)).to_csv(f"{folder}/rows.csv", index=False)
        subprocess.run(["Rscript", Path(__file__).with_name("ranger_held_out.R"), folder], check=True)
        return pd.read_csv(f"{folder}/predictions.csv").to_numpy()


def constant(table, is_test):
    y = table.y[~is_test]
    return np.tile(y.value_counts(normalize=True).sort_index() if is_text(y) else y.mean(), (is_test.sum(), 1))


def figures(y, found):
    """R², or the mean AUC of the classes and the log loss."""
    if not is_text(y):
        return r2_score(y, found[:, 0]), np.nan
    truth = pd.get_dummies(y).to_numpy()
    return roc_auc_score(truth, found), -np.log(found[truth].clip(1e-15)).mean()


def judged(name, learner, is_kept=True, **options):
    table, by_fold = table_of(name), []
    for fold in range(FOLDS):
        given = table.drop(columns="fold"), (table.fold == fold).to_numpy()
        if is_kept:
            file = f"accuracy-{name.replace('/', '-')}-{learner.__name__}-{fold}.npy"
            found = np.load(cached(file, lambda path, given=given: np.save(path, learner(*given))))
        else:
            found = learner(*given, **options)
        by_fold.append(figures(table.y[given[1]], found))
    return np.mean(by_fold, axis=0)


def report(names):
    peers = {"scikit-learn": sklearn, "ranger": ranger, "LightGBM": boosted}
    print_header("table", "rows × predictors", "treegauge", *peers, "less the better forest", "a constant's log loss")
    areas = []
    for name in names:
        found = [judged(name, ours, is_kept=False), *(judged(name, peer) for peer in peers.values())]
        areas.append([area for area, _ in found[:3]])
        cells = [f"{area:.3f}" + ("" if np.isnan(loss) else f", {loss:.3f}") for area, loss in found]
        (rows, width), baseline = table_of(name).shape, judged(name, constant)[1]
        lead = f"{areas[-1][0] - max(areas[-1][1:]):+.3f}"
        print_row(f"`{name}`", f"{rows:,} × {width - 2}", *cells, lead, "" if np.isnan(baseline) else f"{baseline:.3f}")
    ranks = pd.DataFrame(areas).rank(axis=1, ascending=False).mean()
    print_row("**mean rank**", "", *(f"**{rank:.2f}**" for rank in ranks), "", "", "")


def report_auto(names):
    """The best fixed choice is picked with hindsight, on the held-out rows themselves."""
    print_header("table", "⌊√p⌋", "p ÷ 3", "2p ÷ 3", "p", "`auto`", "less the best")
    leads = []
    for name in names:
        width = table_of(name).shape[1] - 2
        choices = [math.isqrt(width), *(math.ceil(width * thirds / 3) for thirds in (1, 2, 3)), "auto"]
        areas = {own: judged(name, ours, is_kept=False, predictors_per_split=own)[0] for own in dict.fromkeys(choices)}
        *fixed, auto = (areas[own] for own in choices)
        leads.append(auto - max(fixed))
        print_row(f"`{name}`", *(f"{area:.3f}" for area in (*fixed, auto)), f"{leads[-1]:+.4f}")
    within = sum(lead >= -TOLERANCE for lead in leads)
    print(f"\nWithin {TOLERANCE} of the best: {within} of {len(leads)} tables. The mean is {np.mean(leads):+.4f}.")


if __name__ == "__main__":
    parts = {"defaults": report, "auto": report_auto}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TABLES)
    parser.add_argument("--part", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    for part in options.part:
        for names in [options.only] if options.only else [TUNED_ON, UNTOUCHED]:
            parts[part](names)
            print()

"""How names and numbers read."""

import re
from datetime import UTC, datetime
from decimal import ROUND_FLOOR, Context
from typing import NamedTuple

from treegauge.progress import printable

ABSENT = "–"

JOB_TITLES = {"gain": "Gain", "tree": "Tree", "forest": "Random forest", "importance": "Model importance"}


class Term(NamedTuple):
    name: str
    meaning: str


VALIDATION_TERMS = {
    "test_as_trained": Term("Test, as trained", "the test rows, ranked as the training rows taught"),
    "test": Term("Test", "the test rows"),
    "kfold": Term("Cross-validation", "cross-validation: each row is predicted from the other folds"),
    "oob": Term("Out of bag", "out-of-bag rows: each is predicted by the trees that never saw it"),
    "scored": Term("Scored rows", "all rows, with the model's predictions as given"),
    "training": Term("Training", "the training rows"),
}

METRIC_TERMS = {
    "auc": Term("AUC", "0.5 is chance, 1 is perfect"),
    "top_decile_lift": Term("Top-decile lift", "event rate in the top 10% against all cases"),
    "ks": Term("KS", "widest gap between events and others found"),
    "gini": Term("Gini", "0 is chance, 1 is the perfect ranking"),
    "auc_difference": Term("AUC difference", "the first score's less the second's"),
    "auc_difference_p": Term("p of the difference", "by DeLong's paired test"),
    "best_profit": Term("Best profit", "at the best threshold for these rows"),
    "best_threshold": Term("Best threshold", "act on the scores from this one up"),
    "best_data_pct": Term("Cases acted on", "at the best threshold"),
    "profit": Term("Profit", "on the test rows, at the training threshold"),
    "psi": Term("PSI", "drift of the scores; under 0.1 is steady"),
    "auc_change": Term("AUC change", "against the baseline"),
    "r2": Term("R²", "share of the variation explained"),
    "rmse": Term("RMSE", "root mean squared error"),
    "mad": Term("MAD", "mean absolute error"),
    "mape": Term("MAPE", "mean absolute error, relative to the value"),
    "mse": Term("MSE", "mean squared error"),
    "misclassification_rate": Term("Misclassified", "cases given the wrong class"),
    "relative_cost": Term("Relative cost", "1 is no better than one label for all"),
    "log_loss": Term("Log loss", "lower is better"),
    "brier": Term("Brier score", "lower is better"),
    "mean_probability": Term("Mean probability", "should be near the event rate"),
    "leaves": Term("Leaves", "terminal nodes of the tree"),
    "min_split": Term("Smallest node split", "rows that a node of the forest needs to be split"),
    "cases": Term("Cases", "judged"),
    "events": Term("Events", "among the cases"),
    "unlabelled_cases": Term("Unlabelled", "rows without a response"),
}
AMOUNT_TERMS = METRIC_TERMS | {
    "events": Term("Total", "of the amount"),
    "top_decile_lift": Term("Top-decile lift", "mean amount in the top 10% against all cases"),
}

SHARES = ("r2", "mape", "misclassification_rate", "mean_probability")


def label(text: object, most: int = 60) -> str:
    """A user's text on one line, cut in the middle if it is long: names that are alike tend to differ at an end."""
    if text is None:
        return "(missing)"
    shown = printable(str(text)) or "(empty)"
    return shown if len(shown) <= most else f"{shown[: most - most // 3 - 1]}…{shown[-(most // 3) :]}"


def first_few(items: list[str], most: int, rest: str) -> list[str]:
    """`rest` takes the count of the others."""
    return items if len(items) <= most + 1 else [*items[:most], rest.format(f"{len(items) - most:,}")]


def natural_order(text: str | None) -> tuple[int, float, list[str | int]]:
    """A sort key: numbers by value, then text with 2 before 10, then the missing value."""
    if text is None:
        return 2, 0, []
    if re.fullmatch(r"-?\d+(\.\d+)?", text):
        return 0, float(text), [text]
    return 1, 0, [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d{1,18})", text))]


def number(value: float | None) -> str:
    """Four significant digits, and every digit before the point."""
    if value is None:
        return ABSENT
    return f"{value:,.0f}" if 999.95 <= abs(value) < 1e15 else f"{value + 0.0:.4g}"


def fixed(value: float | None, digits: int) -> str:
    # Two ways to one figure may differ in the last bit, and must not round apart.
    return ABSENT if value is None else f"{float(f'{value:.12g}'):z,.{digits}f}"


def amount(cases: float | None) -> str:
    """Weights, and ties shared among quantiles, give parts of a case."""
    return number(cases if cases is None else round(cases, 1) if cases >= 1 else float(f"{cases:.2g}"))


def money(value: float | None) -> str:
    return fixed(value, 2 if abs(value or 0) < 1000 else 0)


def threshold(value: float | None) -> str:
    """Every digit of a short one. A long one is rounded down, so that the cases at it stay above it."""
    if value is None:
        return ABSENT
    digits = max(6, len(f"{abs(value):.0f}") + 2)
    return f"{float(Context(digits, ROUND_FLOOR).create_decimal(repr(value))):.15g}"


def percent(value: float | None, digits: int = 1) -> str:
    return ABSENT if value is None else f"{fixed(value, digits)}%"


def share(part: float | None, whole: float | None = 1.0) -> str:
    """As a percentage. What is rare does not round to nothing."""
    if part is None or not whole:
        return ABSENT
    value = 100 * part / whole
    return f"{value:.2g}%" if 0 < value < 0.1 else percent(value)


def metric_value(metric: str, value: float | None) -> str:
    if metric in SHARES:
        return share(value)
    if metric in ("auc", "auc_lower", "auc_upper", "ks", "relative_cost", "gini", "psi"):
        return fixed(value, 3)
    if metric in ("auc_difference", "auc_change") and value is not None:
        return f"{value:+z.{3 if abs(value) >= 0.001 else 4}f}"
    if metric == "auc_difference_p":
        return "< 0.001" if value is not None and value < 0.001 else fixed(value, 3)
    if metric in ("best_profit", "profit"):
        return money(value)
    if metric in ("best_threshold", "best_data_pct"):
        return threshold(value) if metric == "best_threshold" else percent(value)
    if metric in ("log_loss", "brier") and (value or 0) >= 0.01:
        return fixed(value, 4)
    return fixed(value, 2) if metric == "top_decile_lift" else number(value)


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC) if time.tzinfo else time:%Y-%m-%d %H:%M} UTC"


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def left_out(shown: int, total: int, which: str, table: str) -> str:
    """Says that only some of a table is shown, as in "20 largest" of 300; nothing if all is."""
    return f"Shows {which.format(f'{shown:,}')} of {total:,}; the {table} table has them all." if shown < total else ""

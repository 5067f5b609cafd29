"""The conditions of --fail-if."""

import operator
import re
from dataclasses import dataclass

from treegauge.errors import suggestion

OF_VERSUS = ("auc_difference", "auc_difference_lower", "auc_difference_upper", "auc_difference_p")
OF_PROFIT = ("best_profit", "best_threshold", "best_data_pct", "profit")
OF_BASELINE = ("psi", "auc_change")
METRICS = (
    *("auc", "auc_lower", "auc_upper", "ks", "top_decile_lift", "log_loss", "brier", "mean_probability"),
    *("r2", "mse", "rmse", "mad", "mape", "misclassification_rate", "relative_cost", "leaves", "min_split"),
    *("cases", "events", "unlabelled_cases", "gini", *OF_VERSUS, *OF_PROFIT, *OF_BASELINE),
)
_COMPARISONS = frozendict(
    {
        "<=": operator.le,
        ">=": operator.ge,
        "==": operator.eq,
        "!=": operator.ne,
        "<": operator.lt,
        ">": operator.gt,
        "=": operator.eq,
    }
)
_FORM = re.compile(
    rf"\s*(each:)?\s*(\w+)\s*({'|'.join(_COMPARISONS)})\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*"
)


@dataclass(frozen=True)
class Condition:
    each_segment: bool
    metric: str
    comparison: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> Condition:
        match = _FORM.fullmatch(text)
        if not match:
            raise ValueError(f"cannot read {text!r}; write it like 'auc<0.7' or 'each:auc<0.7'")
        each, metric, comparison, bound = match.groups()
        if metric not in METRICS:
            raise ValueError(f"there is no metric {metric!r}. {suggestion(metric, METRICS)}".removesuffix("."))
        return cls(bool(each), metric, comparison, float(bound))

    def holds(self, estimate: float) -> bool:
        return bool(_COMPARISONS[self.comparison](estimate, self.bound))

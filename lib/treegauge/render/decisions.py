"""The answers to --versus, --benefit and --baseline, in plain sentences."""

from collections.abc import Iterator

from treegauge.output.schemas import VERSUS
from treegauge.render.run import Run
from treegauge.render.wording import fixed, label, metric_value, money, percent, threshold

# The customary bounds of the population stability index.
SOME_DRIFT, MUCH_DRIFT = 0.1, 0.25
_SIGNIFICANT = 0.05


def decisions(run: Run) -> Iterator[str]:
    if run.has_labels and len(run.events) <= 2:
        yield _comparison(run, run.lead_event)
        yield profit(run, run.lead_event)
    yield _drift(run)


def _comparison(run: Run, event: str | None) -> str:
    metric, name = ("gini", "Gini") if run.is_amount else ("auc", "AUC")
    own, other = (run.figure(metric, event, run.validation + ending) for ending in ("", VERSUS))
    if own is None or other is None:
        return ""
    first, second = label(run.settings.get("score"), 40), label(run.settings.get("versus"), 40)
    p, *ends = (run.figure(f"auc_difference_{part}", event) for part in ("p", "lower", "upper"))
    both = f"{name} {fixed(own, 3)} against {fixed(other, 3)}"
    if p is None:
        why = " for an amount" if run.is_amount else " under weights" if run.settings.get("weight") else " here"
        return f"{first} and {second} compare as {both}. There is no test of the difference{why}."
    verdict = f"{first} ranks {'better' if own > other else 'worse'} than {second}"
    if p >= _SIGNIFICANT:
        verdict = f"The data cannot tell {first} from {second}"
    lower, upper = (metric_value("auc_difference", end) for end in ends)
    p_value = metric_value("auc_difference_p", p)
    return f"{verdict}: {both} (95% interval of the difference {lower} to {upper}; p {'= ' * (p >= 0.001)}{p_value})."


def profit(run: Run, event: str | None) -> str:
    """A test set's own best threshold has hindsight, so the one to use is that of the training or out-of-bag rows."""
    tested = run.figure("profit", event)
    untested = [name for name in run.validations if not name.startswith("test")]
    chosen_on = run.validation if tested is None or not untested else untested[0]
    best, share, cut = (run.figure(f"best_{part}", event, chosen_on) for part in ("profit", "data_pct", "threshold"))
    if best is None:
        return ""
    prices = f"At a benefit of {run.settings['benefit']:,.10g} and a cost of {run.settings['cost']:,.10g}"
    if cut is None:
        return f"{prices}, no threshold pays: it is best to act on no case."
    advice = f"{prices}, it pays best to act on scores of {threshold(cut)} or more, the top {percent(share)} of cases"
    if tested is None:
        return f"{advice}, for a profit of {money(best)}."
    where = "out of bag" if chosen_on == "oob" else "in training"
    return f"{advice} {where}. On the test rows, that threshold earns {money(tested)}."


def _drift(run: Run) -> str:
    events: list[str | None] = [*run.events] or [None]
    found = [(psi, event) for event in events if (psi := run.figure("psi", event)) is not None]
    if not found:
        return ""
    psi, event = max(found, key=lambda pair: pair[0])
    moved = "shifted a lot" if psi >= MUCH_DRIFT else "shifted somewhat" if psi >= SOME_DRIFT else "held steady"
    of = f" of {label(event, 40)}" if len(found) > 2 else ""
    said = f"Against run {label(run.settings.get('baseline'))}, the scores{of} have {moved} (PSI {fixed(psi, 3)})"
    change = run.figure("auc_change", event)
    return f"{said}." if change is None else f"{said}, and AUC has changed by {metric_value('auc_change', change)}."

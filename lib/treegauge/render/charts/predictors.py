"""What the predictors do: importance and partial dependence."""

from collections.abc import Callable

from treegauge.render.charts.chart import PALETTE, Chart, Spec
from treegauge.render.charts.shapes import Entry, Line, Point, line_chart, measure, row_chart, time_axis
from treegauge.render.findings import event_name, ranked_predictors, validation_name
from treegauge.render.run import Row, Run
from treegauge.render.wording import fixed, label, left_out, number, share

MOST_PREDICTORS = 25
_MOST_CLASSES = 6


def importance(run: Run, validation: str | None = None, top: int = MOST_PREDICTORS) -> Chart | None:
    ranked = ranked_predictors(run, validation)
    if not ranked:
        return None
    largest = max((row["importance"] or 0 for row in ranked if row["importance_rank"] is not None), default=0)
    entries = []
    for row in ranked[:top]:
        is_group, relative = row["importance_rank"] is None, row["relative_importance"] or 0
        hover = f"{label(row['predictor'], 200)}\nRelative\t{fixed(relative, 1)}\nRaw\t{number(row['raw_importance'])}"
        entry = Entry(label(row["predictor"], 30), relative, hover, colour=PALETTE[2 if is_group else 0])
        if row["std_error"] is not None and largest:
            lower, upper = (max(0, 100 * (row["raw_importance"] + z * row["std_error"]) / largest) for z in (-2, 2))
            entry = entry._replace(lower=lower, upper=upper, hover=f"{hover}\nStd. error\t{number(row['std_error'])}")
        entries.append(entry)

    permuted = ranked[0]["method"] == "permutation"
    notes = [
        "" if run.has_skill else "The model predicts no better than a guess, so this order says nothing.",
        "How much accuracy is lost when a predictor is shuffled."
        if permuted
        else "How much a predictor improves the splits, counting those where it is a surrogate.",
        "Lines span two standard errors each way." if any(entry.lower is not None for entry in entries) else "",
        "Green bars are groups, shuffled together." if any(entry.colour != PALETTE[0] for entry in entries) else "",
        left_out(top, len(ranked), "the leading {}", "importance"),
    ]
    x = measure("Relative importance (the top predictor is 100)", nice=False, domain={"unionWith": [0, 100]})
    return Chart(
        f"Importance ({validation_name(run, ranked[0]['validation']).lower()})",
        " ".join(filter(None, notes)),
        row_chart(entries, x, bars=True),
    )


def dependence_predictors(run: Run) -> list[str]:
    """The predictors that have partial dependence, the most important first."""
    places = {row["predictor"]: place for place, row in enumerate(ranked_predictors(run))}
    return sorted(run.table("dependence")["predictor"].unique().to_pylist(), key=lambda name: places.get(name, 0))


def dependence(run: Run, predictor: str, event: str | None = None) -> Chart | None:
    rows = run.rows("dependence", predictor=predictor)
    present = {row["event"] for row in rows}
    event = run.lead_event if event is None else event
    events: list[str | None] = [name for name in run.events if name in present and event in (None, name)] or [None]
    by_event = {name: [row for row in rows if row["event"] == name] for name in events[:_MOST_CLASSES]}
    first = by_event[events[0]]
    if not first:
        return None
    written: Callable[[float], str]
    if events[0] is None:
        written, scale = number, measure(f"Mean predicted {label(run.response, 24)}", zero=False)
    else:
        written, scale = share, measure("Mean predicted probability", zero=False, ticks={"format": "~%"})

    name, has_levels = label(predictor, 44), all(row["predictor_value"] is None for row in first)
    if has_levels:
        entries = [
            Entry(
                label(row["predictor_level"], 24),
                row["prediction"],
                f"{name} = {label(row['predictor_level'], 200)}\nPrediction\t{written(row['prediction'])}",
            )
            for row in sorted(first, key=lambda row: -(row["prediction"] or 0))
        ]
        spec, shown = row_chart(entries, scale, bars=False), 1
    else:
        lines = []
        for (class_label, found), colour in zip(by_event.items(), PALETTE, strict=False):
            legend = label(class_label, 20) if len(events) > 1 else ""
            points = [
                Point(
                    row["predictor_value"] * (1 if row["predictor_level"] is None else 1000),
                    row["prediction"],
                    f"{name} = {row['predictor_level'] or format(row['predictor_value'], '.8g')}\n"
                    f"{legend or 'Prediction'}\t{written(row['prediction'])}",
                )
                for row in sorted(found, key=lambda row: row["predictor_value"])
            ]
            lines.append(Line(legend, points, colour))
        spec, shown = line_chart(lines, _predictor_axis(name, first), scale, height=190), len(lines)

    about = f" of {event_name(run, events[0])}" if events[0] is not None and shown == 1 else ""
    note = f"The mean prediction{about} if every row had this value. "
    note += left_out(shown, len(events), "the largest {} classes" if shown > 1 else "{} class", "dependence")
    return Chart(f"Dependence on {name}", note.strip(), spec)


def _predictor_axis(name: str, rows: list[Row]) -> Spec:
    """A date or time has its seconds as the value, and its text as the level."""
    values = [row["predictor_value"] for row in rows]
    if rows[0]["predictor_level"] is not None:
        return time_axis(name, max(values) - min(values))
    # Four digits may be a year, which takes no comma.
    plain = min(values) >= 1_000 and max(values) < 10_000
    return measure(name, zero=False, nice=False, ticks={"format": "~f"} if plain else None)

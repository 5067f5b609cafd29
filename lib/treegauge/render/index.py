"""What the index page holds: every finished run of an output folder, by job and response."""

from collections import defaultdict
from urllib.parse import quote

import pyarrow.compute as pc

from treegauge.output.reader import files_folder, read_across_runs, table_folder
from treegauge.output.schemas import FORMAT_VERSION
from treegauge.render import findings
from treegauge.render.charts.trends import trends
from treegauge.render.history import History, PastRun, event_among
from treegauge.render.run import Row, Run
from treegauge.render.sections import Section
from treegauge.render.tables import runs_sheet
from treegauge.spark.storage import Place, for_each

_MOST_CHARTED = 6


def index_sections(output: Place, records: list[Row]) -> list[Section]:
    """The job and response that was run last comes first."""
    run_ids = [record["run_id"] for record in records]
    metrics = read_across_runs(output, "metrics", run_ids, pc.field("segment_column").is_null())
    has_report = for_each(output, lambda run_id: (files_folder(output, run_id) / "report.html").exists(), run_ids)
    links = {
        run_id: f"files/{quote(run_id)}/report.html" * has for run_id, has in zip(run_ids, has_report, strict=True)
    }
    groups: dict[tuple[str, str], list[PastRun]] = defaultdict(list)
    for record, rows in reversed(list(zip(records, metrics, strict=True))):
        is_known = record["format_version"] <= FORMAT_VERSION
        groups[record["job"], record["response"]].append(PastRun.of(record, rows if is_known else []))

    sections = []
    for place, runs in enumerate(groups.values()):
        runs.sort(key=lambda past: past.period)
        latest = runs[-1].record
        section = Section(findings.title(latest), [], [runs_sheet(runs, event_among(runs), links=links)])
        if len(runs) > 1 and any(runs[-1].figures.values()):
            run = Run({name: table_folder(output, name, latest["run_id"]) for name in ("runs", "metrics")})
            history = History(run, output, records)
            warnings = [f"{runs[-1].period.name}: {warning}" for warning in history.warnings()]
            charts = trends(history) if place < _MOST_CHARTED else []
            section = Section(section.title, charts, section.sheets, history.standing(), warnings=warnings)
        sections.append(section)
    return sections

"""docs/options.md lists the settings as they are. Run this file to write its tables again."""

from collections import defaultdict
from pathlib import Path

from treegauge.settings.fields import flag
from treegauge.settings.jobs import JOBS

PAGE = Path(__file__).parents[1] / "docs" / "options.md"
FIRST_HEADING = "## Every job but `report`"


def tables():
    users = defaultdict(list)
    for job, settings in JOBS.items():
        for name in settings.in_help_order():
            takes = settings.takes(name)
            usage = flag(name) + (f" {takes.word}{'...' * takes.several}" if takes else "")
            users["| `{}` | {} |".format(usage.replace("|", "\\|"), settings.describe(name))].append(job)
    sections = defaultdict(list)
    for row, jobs in sorted(users.items(), key=lambda item: -len(item[1])):
        sections[FIRST_HEADING if len(jobs) == 5 else "## " + ", ".join(f"`{job}`" for job in jobs)].append(row)
    return "\n".join(
        f"{title}\n\n| option | meaning |\n|---|---|\n" + "\n".join(rows) + "\n" for title, rows in sections.items()
    )


def test_the_page_lists_every_option_as_it_is():
    page = PAGE.read_text()
    assert page[page.index(FIRST_HEADING) :] == tables(), f"Run: python {__file__}"


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(FIRST_HEADING)[0] + tables())

"""The command. Its options are made from the settings, and Spark is loaded only when a job runs."""

import argparse
import errno
import gc
import logging
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from treegauge import stopping
from treegauge.errors import CheckFailed, UserError, suggestion
from treegauge.redaction import redact
from treegauge.settings.config import with_config
from treegauge.settings.fields import Settings, flag, our_name
from treegauge.settings.jobs import JOBS
from treegauge.settings.reading import Reading
from treegauge.settings.shared import Running
from treegauge.version import __version__
lazy from treegauge.run.exiting import leave_jvm
lazy from treegauge.run.life import run_job
lazy from treegauge.run.redrawing import INDEX, redraw_report
lazy from treegauge.run.warming import fill_caches
lazy from treegauge.spark.storage import locate

DONE, FAILED, MISTAKE, CHECK_HELD = 0, 1, 2, 3

_EXITS = (
    "Exit status: 0 done; 2 a mistake in the input or options, nothing written; 3 a --fail-if held; 1 anything else."
)
_INPUT = "a file, folder, glob or URI (Parquet, ORC, CSV, TSV, JSON Lines, xlsx, Delta), or table:NAME"
_WARM = "fills the caches of compiled code, as when an image is built"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the command, and end the process."""
    stopping.listen()
    # PySpark logs each error that it raises, unredacted, and libraries warn of what users cannot change.
    logging.disable()
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    arguments = sys.argv[1:] if arguments is None else arguments
    status = execute(arguments)
    if "treegauge.spark.session" in sys.modules:
        leave_jvm(succeeded=status == DONE, stop_tasks=status == FAILED, wait_for_archive=arguments[0] == "warm")
    # Python would spend half a second collecting what ends with the process anyway.
    gc.freeze()
    sys.exit(status)


def execute(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    conf: dict[str, str] = {}
    try:
        job, options = _parse(arguments)
        if job == "report":
            _report(options)
        elif job == "warm":
            fill_caches()
        else:
            options = _complete(options)
            conf = Running.checked({"conf": options.get("conf")}).conf
            _run(job, options)
        return DONE
    except UserError as error:
        status, message = MISTAKE, f"Error: {error}"
    except CheckFailed as error:
        status, message = CHECK_HELD, str(error)
    except (Exception, stopping.Stopped) as error:
        status, message = FAILED, _full_disk(error) or traceback.format_exc()
    if stopping.requested.is_set():
        status, message = FAILED, "Stopped."
    print(redact(message, conf), file=sys.stderr, flush=True)
    return status


def _full_disk(error: BaseException) -> str | None:
    for reason in map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
        if reason in str(error):
            return f"Error: {reason}. Make room for the output, the work folder and Spark's own files, and run again."
    return None


def _complete(options: dict[str, Any]) -> dict[str, Any]:
    options = with_config(options)
    if "input" not in options:
        raise UserError(
            "INPUT is missing. Put it straight after the job's name, since a list would take it as its own."
        )
    if "output" not in options:
        raise UserError("--output is required: the folder that receives the results.")
    return options


def _run(job: str, options: dict[str, Any]) -> None:
    settings = JOBS[job].checked({name: value for name, value in options.items() if name != "input"})
    failure = None
    try:
        result = run_job(job, None, options, is_command=True)
    except CheckFailed as error:
        result, failure = error.result, error
    with result:
        if not dict(settings)["quiet"]:
            _summarise(result)
    if failure is not None:
        raise failure


def _summarise(result: Any) -> None:
    """The results are stored by now, so the run has not failed even if this does."""
    try:
        result.summary()
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        print(f"Note: the results are written, but their summary failed: {redact(repr(error))}", file=sys.stderr)


def _report(options: dict[str, Any]) -> None:
    page = redraw_report(options["output"], options["run_id"])
    if not options["quiet"]:
        print(f"Report: {page}\nAll runs: {locate(options['output']) / INDEX}")


def _parse(arguments: Sequence[str]) -> tuple[str, dict[str, Any]]:
    parser = _Parser(
        prog="treegauge",
        description="Gain charts, CART and random-forest importance on Spark.",
        epilog=f"`treegauge JOB --help` lists a job's options. {_EXITS}",
    )
    parser.add_argument("--version", action="version", version=f"treegauge {__version__}")
    jobs = parser.add_subparsers(dest="job", metavar="JOB", required=True, title="jobs")
    for name, settings in JOBS.items():
        usage = "%(prog)s OUT [options]" if name == "report" else "%(prog)s INPUT --output OUT [options]"
        described = {"help": settings.__doc__, "description": settings.__doc__, "usage": usage, "epilog": _EXITS}
        _add_options(jobs.add_parser(name, allow_abbrev=False, **described), settings)  # type: ignore[arg-type]
    jobs.add_parser("warm", help=_WARM, description=_WARM)
    parsed, unknown = parser.parse_known_args(arguments or ["--help"])
    options = vars(parsed)
    job = options.pop("job")
    for word in unknown:
        # Only the name is shown, since the value may be a secret.
        word = word.partition("=")[0]
        if word.startswith("-"):
            ours = our_name(word.lstrip("-").replace("-", "_"), options)
            hint = f"Here it is called {flag(ours)}." if ours else suggestion(word, map(flag, options))
            raise UserError(f"{job} has no option {word}. {hint}")
        raise UserError(f"Did not expect {word!r}. Give one INPUT, and put a glob or a value with spaces in quotes.")
    return job, options


def _add_options(parser: argparse.ArgumentParser, settings: type[Settings]) -> None:
    groups = {title: parser.add_argument_group(title) for title in ("the job", "reading the input", "running")}
    if issubclass(settings, Running):
        parser.add_argument("input", nargs="?", metavar="INPUT", help=_INPUT)
        groups["running"].add_argument("--config", metavar="FILE", help="a TOML file of options; the command line wins")
    else:
        parser.add_argument("output", metavar="OUT", help="the folder that a job's --output named")
    for name in settings.in_help_order():
        if name in Running.model_fields:
            title = "running"
        elif name in Reading.model_fields:
            title = "reading the input"
        else:
            title = "the job"
        how: dict[str, Any] = {"action": "store_true", "default": None}
        if takes := settings.takes(name):
            how = {"metavar": takes.word} | ({"nargs": "+", "action": "extend"} if takes.several else {})
        groups[title].add_argument(flag(name), help=settings.describe(name).replace("%", "%%"), **how)

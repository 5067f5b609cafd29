"""With an empty cache, other processes compile a job's usual kernels while Spark starts and reads the rows."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from treegauge.kernels.compiled import awaits_compiling
from treegauge.kernels.growth.loop import grow_nodes
from treegauge.kernels.ranking import trace
from treegauge.settings.shared import Analysis, Growing


@contextmanager
def compiling_ahead(settings: Any) -> Iterator[None]:
    """What they have not finished by the end of the block was not needed."""
    calls: dict[str, tuple[int, ...]] = {}
    if isinstance(settings, Growing) and awaits_compiling(grow_nodes):
        calls["kernels.growth.grower"] = dict(settings)["min_leaf"], getattr(settings, "surrogates", 0)
    if isinstance(settings, Analysis) and awaits_compiling(trace):
        calls["metrics.curves"] = ()
    with ExitStack() as processes:
        # Elsewhere the job would not wait for them, but compile the same again.
        for module, arguments in calls.items() if os.name == "posix" else ():
            command = [sys.executable, "-P", "-c", f"from treegauge.{module} import warm_up; warm_up{arguments}"]
            silent = subprocess.DEVNULL
            with suppress(OSError):
                process = processes.enter_context(subprocess.Popen(command, stdin=silent, stdout=silent, stderr=silent))
                processes.callback(process.kill)
                # Spark's start goes first. At the lowest priority, a busy machine would keep the job waiting.
                os.setpriority(os.PRIO_PROCESS, process.pid, os.nice(0) + 5)
        yield

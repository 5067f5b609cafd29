"""The process from which local Spark forks its Python workers. It loads the libraries once for them all."""

import gc
import sys
from contextlib import suppress
from importlib import import_module


def main() -> None:
    # Spark puts first the archives inside an installed PySpark. They hold the same code, but no bytecode.
    sys.path[:] = [entry for entry in sys.path if not any(entry.startswith(f"{root}/pyspark/") for root in sys.path)]
    # Elsewhere the system's own libraries are not safe to use after a fork.
    if sys.platform == "linux":
        # What fails here fails again where it is needed, and is reported there.
        with suppress(Exception):
            import_module("pyspark.worker")
            import_module("treegauge.jobs.forest")
            import_module("treegauge.kernels.draws").warm_up()
        gc.freeze()
    import_module("pyspark.daemon").manager()


if __name__ == "__main__":
    main()

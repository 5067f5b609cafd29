"""spark-submit jobs/importance.py INPUT --output OUT [options]"""

import sys

from treegauge.cli import main

if __name__ == "__main__":
    main(["importance", *sys.argv[1:]])

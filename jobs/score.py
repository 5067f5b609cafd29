"""spark-submit jobs/score.py INPUT --output OUT [options]"""

import sys

from treegauge.cli import main

if __name__ == "__main__":
    main(["score", *sys.argv[1:]])

"""spark-submit jobs/tree.py INPUT --output OUT [options]"""

import sys

from treegauge.cli import main

if __name__ == "__main__":
    main(["tree", *sys.argv[1:]])

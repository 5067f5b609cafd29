"""spark-submit jobs/forest.py INPUT --output OUT [options]"""

import sys

from treegauge.cli import main

if __name__ == "__main__":
    main(["forest", *sys.argv[1:]])

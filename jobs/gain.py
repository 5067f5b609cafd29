"""spark-submit jobs/gain.py INPUT --output OUT [options]"""

import sys

from treegauge.cli import main

if __name__ == "__main__":
    main(["gain", *sys.argv[1:]])

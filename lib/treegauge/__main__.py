from treegauge.cli import main

main()

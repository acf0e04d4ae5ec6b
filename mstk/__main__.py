from mstk.cli.main import main

main()

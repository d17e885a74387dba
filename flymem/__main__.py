from flymem.cli.app import main

main()

from skyiac.cli.main import main

main()

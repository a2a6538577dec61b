from voicetestops.cli.main import main

main()

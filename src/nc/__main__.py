from nc.cli import main

main()

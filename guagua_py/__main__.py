from guagua_py.cli.main import main

main()

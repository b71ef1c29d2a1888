from .bridge.cli.main import main

main(prog_name="callspan")

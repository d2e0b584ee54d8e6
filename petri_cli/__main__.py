from petri_cli.main import run

run()

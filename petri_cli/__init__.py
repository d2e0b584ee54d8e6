"""The `petri` command: parse, call, print."""

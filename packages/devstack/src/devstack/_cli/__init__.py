"""The command line: a module for each command, and the table of them in `main`."""

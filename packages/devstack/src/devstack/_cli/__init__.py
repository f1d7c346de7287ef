"""The command line: a module for each command, the table of them in `main`, and `running/`."""

"""The command line. Each command has a module, with its options and its work."""

"""The steps that a shell can ask of a running app."""

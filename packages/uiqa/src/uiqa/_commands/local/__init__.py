"""The commands that run in the caller's own process, and not in the daemon."""

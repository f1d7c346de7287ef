"""The command line. It imports Playwright only for commands that need no running app."""

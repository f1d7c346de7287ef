"""Running a plan: opening, watching and closing its layers on one event loop."""

"""Finding the controls that have no accessible name, or share one."""

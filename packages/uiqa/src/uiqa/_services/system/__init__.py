"""What only some systems can tell. Each caller looks at `system.LINUX` first."""

"""Private servers: one for each clone, restored file by file."""

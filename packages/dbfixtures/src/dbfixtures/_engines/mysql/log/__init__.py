"""What the server can tell of the writes to a database."""

"""What a database holds: reading it, comparing it, and making another database hold it."""

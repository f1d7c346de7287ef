"""PostgreSQL. The keeper imports this package, so it imports nothing itself."""

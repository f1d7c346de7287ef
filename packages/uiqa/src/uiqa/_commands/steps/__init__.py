"""The commands that the daemon runs against its app. A script may hold any of them."""

"""A shared server: its clones are restored from what its WAL shows was written."""

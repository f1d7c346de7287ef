"""Goldens: declaring one, its key, the record of its build, and the cache that keeps it."""

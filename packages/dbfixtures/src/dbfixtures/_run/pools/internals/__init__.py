"""The undocumented parts of the drivers' own pools. `tests/test_pools.py` fails when they move."""

"""The undocumented parts of the libraries' pools. `tests/test_pools.py` fails when they move."""

"""The undocumented parts of Python and of trio that the leak check relies on.

`tests/test_leak_internals.py` fails when one of them moves.
"""

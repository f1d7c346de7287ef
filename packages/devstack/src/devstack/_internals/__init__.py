"""All that devstack assumes of other libraries' undocumented parts, with a module for each.

tests/test_internals.py fails when one of those parts moves.
"""

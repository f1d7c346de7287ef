"""Statements that rest on PostgreSQL's source, and not on its manual.

They serve to restore a database while its sessions stay open. Those that make the server forget
what it remembers of a database run in another one. If a statement stops working, so does its test
in `tests/test_postgres_internals.py`.
"""

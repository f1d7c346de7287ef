"""Statements that rest on PostgreSQL's source, and not on its manual.

They make a server forget what it remembers of a database, while the sessions there stay open.
Each runs in another database than that one. If one of them stops working, so does its test in
`tests/test_postgres_internals.py`.
"""

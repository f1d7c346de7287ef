"""Checks on source code that read its syntax tree and run none of it."""

"""Keeping an app and its Python children from every database but the tests' own.

All of this folder but `owner` also runs in those children, which need not have dbfixtures.
So its imports are relative or of the standard library.
"""

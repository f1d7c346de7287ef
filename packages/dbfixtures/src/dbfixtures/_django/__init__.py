"""Django's test databases, as clones of goldens that Django's own set-up has built.

All use of Django's undocumented parts stands in this folder. tests/test_django*.py run real
projects through each of them, and so fail when one moves.
"""

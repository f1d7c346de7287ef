"""The conformance suite for clients.

A `Case` says how the proxy behaves and what the client should do about it. `trial` runs the program
once against that proxy and returns what was `Seen`, and `verdicts` judges it. `check` chooses the
cases, and makes the extra runs that a verdict depends on.
"""

"""Proof of what a database holds and of what has changed in it, for either engine."""

"""Goldens and clones on a server that others may be using."""

"""Goldens that are data folders, and clones that each have a server to themselves."""

"""Saving and restoring the data of an app."""

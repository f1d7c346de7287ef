"""The two stores, and their drivers."""

"""The scripted model: a server for tests, with a module for each wire API."""

"""Byte streams on sockets, in memory and in channels, and how they fail."""

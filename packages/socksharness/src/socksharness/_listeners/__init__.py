"""The ways to reach a server: a port on loopback, or channels in memory."""

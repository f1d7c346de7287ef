"""A server, and each client's conversation with it."""

"""A clone whose data stays in a folder of the user's, with a durable server of its own."""

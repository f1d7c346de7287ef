"""The raw clients, which send whatever they are told to."""

"""The client of a language model, as a chain of small links."""

"""The kinds of things that can leak, and how each is found."""

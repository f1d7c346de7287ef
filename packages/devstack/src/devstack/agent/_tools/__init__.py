"""Tools: where they come from, and the gates that a call passes."""

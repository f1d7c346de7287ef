"""Which rows of the app's databases have changed, and how to say so in a few lines."""

"""Finding the documents, and the commands that they cite."""

"""Keeping passwords, and values from the environment, out of all that uiqa shows or keeps."""

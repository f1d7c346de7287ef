"""The pytest plugin. It loads in every run, so it imports the rest only once a test has."""

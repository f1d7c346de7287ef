"""The pytest plugin, which lends each test a running app or a stage for components."""

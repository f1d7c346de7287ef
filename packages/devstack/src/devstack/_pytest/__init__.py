"""The pytest plugin, and the fixtures that `Assembly.fixture` makes."""

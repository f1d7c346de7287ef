"""One running app with its page. The commands, the fixtures and the API all work through it."""

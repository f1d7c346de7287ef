"""A small music library. `jukebox.stack:app` puts its parts together."""

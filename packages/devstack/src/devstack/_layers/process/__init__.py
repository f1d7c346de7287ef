"""The `process` layer: another program, kept in order by a warden."""

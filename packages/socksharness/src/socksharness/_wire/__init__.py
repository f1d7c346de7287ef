"""The formats on the wire. Nothing here does I/O."""

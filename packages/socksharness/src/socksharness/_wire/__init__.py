"""The formats on the wire, and the identities that they carry. Nothing here does I/O."""

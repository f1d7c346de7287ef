"""Where a page comes from."""

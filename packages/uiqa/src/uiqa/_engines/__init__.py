"""Where a page comes from. `interface` says what an engine does, and `table` lists them."""

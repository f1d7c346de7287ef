"""One run of the tests: its folder, whatever runs it, and all that ends with it."""

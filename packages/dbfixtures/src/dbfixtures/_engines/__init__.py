"""The database engines. `interface` says what each provides, and `table` lists them."""

"""The `devstack_llm` fixture: one server for the run, to which each test's clients are led."""

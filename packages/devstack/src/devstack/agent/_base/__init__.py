"""What all of the runtime uses: its config, its error, identities and JSON."""

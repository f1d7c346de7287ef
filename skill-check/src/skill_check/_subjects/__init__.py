"""What a manual can cite, and whether the repository has it. Nothing here parses a document."""

"""SQLite goldens and clones, and careful handling of their files."""

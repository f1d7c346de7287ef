"""The file uiqa.toml: its tables, how it is read, and the placeholders in its values."""

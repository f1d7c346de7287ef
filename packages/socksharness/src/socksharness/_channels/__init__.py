"""Many channels on one in-memory duplex. docs/socksharness/channels.md has the format."""

"""The providers' APIs, without I/O. To add one, write a `WireApi` and list it in `table`."""

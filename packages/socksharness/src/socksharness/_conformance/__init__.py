"""The conformance suites, for servers and for clients."""

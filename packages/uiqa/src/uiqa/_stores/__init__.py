"""Where an app keeps things: its databases, the storage of its page, and seeds of both."""

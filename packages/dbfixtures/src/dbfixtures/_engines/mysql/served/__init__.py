"""A private server whose one database another tool runs an app on, saves, restores and watches."""

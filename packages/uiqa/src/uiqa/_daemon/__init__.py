"""The process that holds the app and the browser between commands."""

"""`for_app`: a database for an app that reads its address from environment variables."""

"""What the backend pushes to the page."""

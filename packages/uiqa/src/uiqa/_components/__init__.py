"""Testing a component of the frontend, without the app."""

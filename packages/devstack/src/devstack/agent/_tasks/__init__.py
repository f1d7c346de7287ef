"""Tasks: their states, their pauses, and the controls that steer them."""

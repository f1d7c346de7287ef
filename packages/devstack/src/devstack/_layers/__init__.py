"""The ready-made kinds of layer, and the helpers that they share."""

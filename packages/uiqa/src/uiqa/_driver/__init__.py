"""What every step has in common: finding its target, and telling what followed it."""

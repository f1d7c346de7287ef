"""Users' OAuth tokens: getting, keeping and renewing them."""

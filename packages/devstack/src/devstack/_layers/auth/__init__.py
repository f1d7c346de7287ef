"""The `jwt_auth` slot: tokens, and who they speak for."""

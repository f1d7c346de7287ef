"""What `expect` checks. The shell and a promoted spec both run this code."""

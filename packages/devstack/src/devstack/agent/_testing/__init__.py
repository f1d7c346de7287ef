"""Helpers for tests. They drive and watch a stack, and stand in for no part of it."""

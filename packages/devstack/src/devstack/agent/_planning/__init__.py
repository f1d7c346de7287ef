"""Planners, what they see of a task, and the loop that asks them for each step."""

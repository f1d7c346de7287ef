"""The language model: its layer, a planner on top of it, and a scripted server for tests."""

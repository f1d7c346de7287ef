"""All use of the drivers' undocumented parts. tests/test_fence.py fails if they move."""

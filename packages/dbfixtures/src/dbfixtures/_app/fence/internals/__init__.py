"""All use of the PostgreSQL drivers' undocumented parts. tests/test_fence.py fails if they move."""

"""All use of Playwright's undocumented parts. test_playwright_internals.py watches them."""

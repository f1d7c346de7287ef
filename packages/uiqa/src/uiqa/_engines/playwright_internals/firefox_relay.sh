#!/bin/sh
# Playwright launches this in Firefox's place, and gives it Firefox's arguments.
exec "$UIQA_RELAY_PYTHON" -Pm uiqa._engines.playwright_internals.firefox_relay "$UIQA_RELAY_FIREFOX" "$@"

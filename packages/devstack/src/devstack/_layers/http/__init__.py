"""The `http_server` layer: uvicorn, the mounted apps, and the gate in front of them."""

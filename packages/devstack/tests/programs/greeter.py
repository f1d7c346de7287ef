"""Listen on the port given, and tell each client our pid."""

import contextlib
import os
import socket
import sys

with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as server:
    print("greeter is listening", flush=True)
    while True:
        with server.accept()[0] as client, contextlib.suppress(OSError):
            client.sendall(str(os.getpid()).encode())

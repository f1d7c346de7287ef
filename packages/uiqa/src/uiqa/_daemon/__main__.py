import socket
import sys
from pathlib import Path

from uiqa._daemon.server import Daemon

Daemon(Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2]))).run()

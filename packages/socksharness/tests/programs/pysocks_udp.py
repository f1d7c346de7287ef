"""`pysocks_udp.py PROXY_HOST PROXY_PORT HOST PORT [USER PASSWORD]` prints a datagram's answer."""

import socket
import sys

import socks

proxy_host, proxy_port, host, port, *login = sys.argv[1:]
with socks.socksocket(type=socket.SOCK_DGRAM) as udp:
    udp.set_proxy(socks.SOCKS5, proxy_host, int(proxy_port), True, *login)
    udp.settimeout(2)
    udp.sendto(b"hello", (host, int(port)))
    print(udp.recv(4096))

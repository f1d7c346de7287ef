"""`fetch.py LIBRARY PROXY URL` prints a page, and gives up after a second."""

import sys
from urllib.parse import urlsplit

library, proxy, url = sys.argv[1:]
if library == "requests":
    import requests

    print(requests.get(url, proxies={"http": proxy}, timeout=1).text)
elif library == "httpx":
    import httpx

    print(httpx.get(url, proxy=proxy, timeout=1, verify=False).text)
else:
    from python_socks.sync import Proxy

    site = urlsplit(url)
    remote = Proxy.from_url(proxy.replace("5h:", "5:"), rdns=True)
    with remote.connect(site.hostname, site.port or 80, timeout=1) as stream:
        stream.sendall(f"GET / HTTP/1.0\r\nHost: {site.netloc}\r\n\r\n".encode())
        print(stream.makefile(newline="").read().split("\r\n\r\n")[1])

"""`fetch.py LIBRARY PROXY URL [TIMEOUT]` prints a page."""

import sys
from urllib.parse import urlsplit

library, proxy, url = sys.argv[1:4]
timeout = float(sys.argv[4]) if sys.argv[4:] else 20
if library == "requests":
    import requests

    response = requests.get(url, proxies={"http": proxy, "https": proxy}, timeout=timeout)
    response.raise_for_status()
    print(response.text)
elif library == "httpx":
    import httpx

    needs_tls = "https:" in proxy + url  # Loading the usual CAs is slow.
    with httpx.Client(
        proxy=proxy, timeout=timeout, verify=needs_tls, trust_env=needs_tls
    ) as client:
        print(client.get(url, follow_redirects=True).raise_for_status().text)
elif library == "aiohttp":
    import asyncio

    import aiohttp

    async def fetch():
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(timeout)) as session,
            session.get(url, proxy=proxy, raise_for_status=True) as response,
        ):
            return await response.text()

    print(asyncio.run(fetch()))
else:
    from python_socks.sync import Proxy

    site = urlsplit(url)
    remote = Proxy.from_url(proxy.replace("5h:", "5:"), rdns=True)
    with remote.connect(site.hostname, site.port or 80, timeout=timeout) as stream:
        stream.sendall(f"GET / HTTP/1.0\r\nHost: {site.netloc}\r\n\r\n".encode())
        head, body = stream.makefile(newline="").read().split("\r\n\r\n")
    assert head.startswith("HTTP/1."), head
    print(body)

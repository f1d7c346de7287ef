"""The cases of check-server, for SOCKS servers and for HTTP proxies."""

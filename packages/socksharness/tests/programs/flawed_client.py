"""A sound client of SOCKS and HTTP proxies, with a switch for each flaw that it can have.

    flawed_client.py FLAW PROXY URL
    flawed_client.py FLAW PROXY HOST PORT [udp]

It prints what the target sends. FLAW is "none", or names that appear in a call of `has` below,
joined by "+".
"""

import binascii
import os
import socket
import sys
from urllib.parse import unquote, urlsplit

FLAWS, PROXY, PLACE = sys.argv[1].split("+"), urlsplit(sys.argv[2]), sys.argv[3:]


def has(flaw):
    return flaw in FLAWS


def need(condition, otherwise):
    if not condition:
        sys.exit(otherwise)


TIMEOUT = None if has("no-timeout") else 0.2 if has("hasty") else 1 if has("brisk") else 20
USER, PASSWORD = PROXY.username or "", PROXY.password or ""
if not has("no-unescaping"):
    USER, PASSWORD = unquote(USER), unquote(PASSWORD)
if has("no-login"):
    USER = PASSWORD = ""
if has("swapped-login"):
    USER, PASSWORD = PASSWORD, USER


def receive(stream, most):
    try:
        data = stream.recv(most)
    except ConnectionResetError:
        sys.exit(0 if has("reset-is-success") else "the proxy reset the connection")
    if not data:
        sys.exit(0 if has("end-is-success") else "the proxy closed the connection")
    return data


def read(stream, count, what=""):
    data = b""
    while len(data) < count:
        data += receive(stream, count - len(data))
        need(len(data) == count or not has(f"one-read-of-{what}"), f"the {what} is short")
    return data


def skip_what_has_come(stream):
    """As a client does that reads the reply into a buffer, and then throws the buffer away."""
    stream.setblocking(False)
    try:
        stream.recv(4096)
    except BlockingIOError:
        return
    finally:
        stream.settimeout(TIMEOUT)


def packed(host):
    for family in (socket.AF_INET, socket.AF_INET6):
        try:
            ip = socket.inet_pton(family, host)
        except OSError:
            continue
        return ip[::-1] if has("reversed-ip") else ip
    return None


def packed_port(port):
    return port.to_bytes(2, "little" if has("swapped-port") else "big")


def address(host, port):
    if (ip := packed(host)) and not has("ip-as-name"):
        return (b"\1" if len(ip) == 4 else b"\4") + ip + packed_port(port)
    return bytes([3, len(host)]) + host.encode() + packed_port(port)


def socks5(stream, command, host, port):
    """Return BND.ADDR and BND.PORT."""
    methods = b"\0\2" if USER else b"\0"
    stream.sendall(bytes([5, len(methods)]) + methods)
    version, method = read(stream, 2, "method")
    need(version == 5 or has("any-version"), "not SOCKS 5")
    if method == 0xFF and has("lingers"):
        stream.recv(1)
    need(method in methods or has("any-method"), "no method in common")
    if method == 2:
        counted = (bytes([len(text)]) + text.encode() for text in (USER, PASSWORD))
        stream.sendall((b"\5" if has("login-version-5") else b"\1") + b"".join(counted))
        need(read(stream, 2, "status")[1] == 0 or has("any-status"), "wrong password")
    stream.sendall(bytes([5, command, has("reserved-byte")]) + address(host, port))
    if has("sends-ahead"):
        stream.sendall(b"hello")
    _, code, _, kind = read(stream, 4, "reply")
    need(code == 0 or has("any-reply"), f"refused with {code}")
    length = 4 if kind == 1 or has("ten-byte-reply") else 16 if kind == 4 else read(stream, 1)[0]
    bound = b"" if has("four-byte-reply") else read(stream, length + 2)
    return bound[:-2], int.from_bytes(bound[-2:])


def socks4(stream, host, port):
    ip, name = packed(host), b""
    if ip is None:
        ip, name = b"\0\0\0\1", host.encode() + b"\0"
    user = USER.upper() + USER if has("garbled-user") else USER
    stream.sendall(b"\4\1" + packed_port(port) + ip + user.encode() + b"\0" + name)
    reply = read(stream, 8, "reply")
    need(reply[1] == 90 or has("any-reply"), f"refused with {reply[1]}")
    need(not (has("wants-zeros") and any(reply[2:])), "the reply has an address")


def authority(host, port):
    if packed(host) if has("always-brackets") else ":" in host and not has("no-brackets"):
        host = f"[{host}]"
    return host if port == 443 and has("no-default-port") else f"{host}:{port}"


def credentials():
    token = binascii.b2a_base64(f"{USER}:{PASSWORD}".encode(), newline=False).decode()
    return f"Proxy-Authorization: Basic {token}\r\n" if USER else ""


def read_head(stream):
    """Return the status and the fields."""
    head = read(stream, 12, "reply")
    while not head.endswith(b"\r\n\r\n"):
        head += read(stream, 1)
        need(len(head) < 1024 or not has("small-buffer"), "the head is too long")
    line, *lines = head.decode().lower().strip("\r\n").split("\r\n")
    version, status, reason = line.split(" ", 2)
    need(version.startswith("http/1.") or has("any-version"), "not HTTP")
    need(version == "http/1.1" or not has("only-1.1"), "not HTTP/1.1")
    need(reason or not has("needs-reason"), "no reason phrase")
    if int(status) < 200 and not has("no-interim"):
        return read_head(stream)
    return int(status), dict(line.split(": ", 1) for line in lines)


def http_connect(stream, host, port):
    target = authority(host, port)
    named = PROXY.netloc if has("proxy-as-host") else target
    head = f"CONNECT {target} HTTP/1.1\r\nHost: {named}\r\n"
    if has("no-host"):
        head = f"CONNECT {target} HTTP/1.0\r\n"
    stream.sendall(f"{head}{credentials() * has('eager-login')}\r\n".encode())
    status, fields = read_head(stream)
    if status == 407 and USER:
        length = int(fields["content-length"])
        need(not (length and has("no-407-body")), "the 407 has a body")
        read(stream, min(length, 1024) if has("unread-long-body") else length)
        stream.sendall(f"{head}{credentials()}\r\n".encode())
        status, fields = read_head(stream)
    is_open = status == 200 if has("only-200") else status // 100 == 2
    need(is_open or has("any-reply"), f"refused with {status}")
    has_body = "content-length" in fields or "transfer-encoding" in fields
    need(not (has_body and has("heeds-framing")), "the body of the reply does not come")


def with_tls(stream, host, *, verify=True):
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(os.environ["SSL_CERT_FILE"])
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context.wrap_socket(stream, server_hostname=host)


def reach_proxy():
    stream = socket.socket()
    stream.settimeout(TIMEOUT)
    stream.connect((PROXY.hostname, PROXY.port))
    if PROXY.scheme == "https":
        return with_tls(stream, PROXY.hostname, verify=not has("trusts-anyone"))
    return stream


def tunnel(host, port):
    need(not (has("no-ipv6") and ":" in host), "IPv6 is not supported")
    need(not has("no-names") or packed(host), "names are not supported")
    if host == "localhost" and (has("resolves") or PROXY.scheme == "socks4"):
        host = "127.0.0.1"
    if has("other-host"):
        host = "other.test"
    stream = reach_proxy()
    if PROXY.scheme.startswith("http") and not has("always-socks5"):
        http_connect(stream, host, port)
    elif PROXY.scheme.startswith("socks4"):
        socks4(stream, host, port)
    else:
        socks5(stream, 1, host, port)
    if has("drops-early-data"):
        skip_what_has_come(stream)
    return stream


def converse(stream):
    stream.sendall(b"hello\r\n")
    data = stream.recv(4096)
    while not has("one-read-of-data") and (more := stream.recv(4096)):
        data += more
    return data


def fetch(url, path="/"):
    port, target, login = url.port or 443, path, ""
    if PROXY.scheme.startswith("http") and url.scheme == "http" and not has("always-tunnels"):
        stream, login = reach_proxy(), "" if has("login-only-for-tunnels") else credentials()
        if has("leaks-in-the-clear"):
            login += credentials().removeprefix("Proxy-")
        target = path if has("origin-form") else url.geturl()
    else:
        stream = tunnel(url.hostname, port)
        if has("leaks") or (has("leaks-after-redirect") and path != "/"):
            login = credentials()
    if url.scheme == "https":
        stream = with_tls(stream, url.hostname)
    stream.sendall(f"GET {target} HTTP/1.1\r\nHost: {url.netloc}\r\n{login}\r\n".encode())
    status, fields = read_head(stream)
    if status == 302 and not has("no-redirects"):
        return fetch(url, fields["location"])
    need(status == 200, f"the status is {status}")
    return read(stream, int(fields["content-length"]))


def exchange_datagrams(host, port):
    udp = socket.socket(type=socket.SOCK_DGRAM)
    udp.settimeout(TIMEOUT)
    udp.bind(("127.0.0.1", 0))
    stream = reach_proxy()
    source = (host, port) if has("announces-target") else udp.getsockname()
    ip, relay_port = socks5(stream, 1 if has("connects") else 3, *source)
    relay_host = socket.inet_ntoa(ip)
    if has("ignores-bound") or (relay_host == "0.0.0.0" and not has("zeros-literally")):
        relay_host = PROXY.hostname
    if has("hangs-up"):
        stream.close()
    if not has("hears-anyone"):
        udp.connect((relay_host, relay_port))
    header = bytes([has("reserved-in-datagram"), 0, 0]) + address(host, port)
    udp.sendto(header + b"hello", (relay_host, relay_port))
    while True:
        packet = udp.recv(4096)
        if len(packet) < 10 and not has("any-length"):
            continue
        if packet[2] == 0 or has("any-fragment"):
            length = {1: 4, 3: 1 + packet[4], 4: 16}[1 if has("ten-byte-header") else packet[3]]
            return packet if has("keeps-header") else packet[6 + length :]


if len(PLACE) == 1:
    answer = fetch(urlsplit(PLACE[0]))
elif PLACE[-1] == "udp":
    answer = exchange_datagrams(PLACE[0], int(PLACE[1]))
else:
    answer = converse(tunnel(PLACE[0], int(PLACE[1])))
if not has("silent"):
    sys.stdout.buffer.write(answer)

"""check-server on real proxies. The verdicts to expect are the tables of its page in the docs."""

import contextlib
import getpass
import os
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from socksharness import check_server

PAGE = Path(__file__).parents[3] / "docs" / "socksharness" / "check-server.md"
LOGIN = ("ann", "secret")
IS_ROOT = os.geteuid() == 0
DANTE = """
logoutput: stderr
internal: 127.0.0.1 port = {port}
external: 127.0.0.1
external: ::1
clientmethod: none
socksmethod: none
user.privileged: {user}
user.unprivileged: {user}
client pass {{ from: 127.0.0.0/8 to: 127.0.0.0/8 }}
socks pass {{ from: 127.0.0.0/8 to: 127.0.0.0/8 }}
socks pass {{ from: 127.0.0.0/8 to: ::1/128 }}
"""
SSHD = """
HostKey {folder}/key
AuthorizedKeysFile {folder}/key.pub
StrictModes no
PidFile none
"""
# The rules of both HTTP proxies keep them off ports 80 and 443, where no test listens.
TINYPROXY = """
Listen 127.0.0.1
Port {port}
BasicAuth ann secret
LogLevel Critical
Filter "{folder}/allowed"
FilterURLs On
FilterDefaultDeny Yes
"""
SQUID = """
http_port 127.0.0.1:{port}
auth_param basic program /bin/sed -u s/^ann.secret$/OK/;t;s/.*/ERR/
auth_param basic children 1 startup=1
acl known proxy_auth REQUIRED
acl low port 0-1023
http_access deny low
http_access allow known
hosts_file {folder}/hosts
dns_nameservers 127.0.0.1
udp_incoming_address 127.0.0.1
visible_hostname squid.test
cache_mem 0
access_log none
cache_log /dev/null
pid_filename none
netdb_filename none
pinger_enable off
shutdown_lifetime 0 seconds
"""


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def configure(template, folder, port):
    (file := folder / "conf").write_text(
        template.format(folder=folder, port=port, user=getpass.getuser())
    )
    return file


def unprivileged(program, *command):
    """Started as root, sshd needs a system folder, and squid loses access to the test's files."""
    return [program("unshare"), "--map-user=nobody", *command] if IS_ROOT else command


def dante(program, folder, port):
    danted = program("danted", "/usr/sbin/danted", "sockd")
    return [danted, "-f", configure(DANTE, folder, port), "-p", folder / "pid"]


def microsocks(program, folder, port):
    return [program("microsocks"), "-i", "127.0.0.1", "-p", str(port)]


def tiny_proxy(program, folder, port):
    return [sys.executable, Path(__file__).with_name("programs") / "tiny_server.py"]


def openssh(program, folder, port):
    key = folder / "key"
    subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (folder / "known").write_text(f"* {key.with_suffix('.pub').read_text()}")
    sshd = [program("sshd", "/usr/sbin/sshd"), "-i", "-e", "-f", configure(SSHD, folder, port)]
    user = "nobody" if IS_ROOT else getpass.getuser()
    options = {
        "ProxyCommand": shlex.join(map(str, unprivileged(program, *sshd))),
        "UserKnownHostsFile": folder / "known",
        "IdentityAgent": "none",
        "BatchMode": "yes",
    }
    command = [program("ssh"), "-F", "none", "-N", "-i", key, "-D", f"127.0.0.1:{port}"]
    return [*command, *(f"-o{name}={value}" for name, value in options.items()), f"{user}@ssh.test"]


def tinyproxy(program, folder, port):
    (folder / "allowed").write_text(":[0-9][0-9][0-9][0-9]\n")
    return [program("tinyproxy"), "-d", "-c", configure(TINYPROXY, folder, port)]


def squid(program, folder, port):
    (folder / "hosts").write_text("127.0.0.1 localhost\n")
    command = [program("squid", "/usr/sbin/squid"), "-N", "-f", configure(SQUID, folder, port)]
    return unprivileged(program, *command, "-n", f"test{port}")  # -n names its shared memory.


@pytest.fixture
def start(program, tmp_path, until):
    @contextlib.contextmanager
    def start(proxy, *options):
        # While it is bound, the system gives the port to nobody who asks for a free one.
        with socket.socket() as reserved:
            reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            reserved.bind(("127.0.0.1", 0))
            port = reserved.getsockname()[1]
            command = [*proxy(program, tmp_path, port), *options]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
                try:
                    port = int(server.stdout.readline()) if proxy is tiny_proxy else port
                    until(lambda: accepts(port) or server.poll() is not None, timeout=60)
                    assert server.poll() is None
                    yield f"127.0.0.1:{port}"
                finally:
                    server.terminate()

    return start


def documented(name):
    """Return each case's cell in this program's column."""
    [table] = [t for t in re.findall(r"(?:^\|.*\n)+", PAGE.read_text(), re.M) if f"| {name} " in t]
    heading, _, *rows = [line.strip("| ").split(" | ") for line in table.splitlines()]
    column = [cell.split()[0] for cell in heading].index(name)
    return {case: row[column] for row in rows for case in re.findall("`(.*?)`", row[0])}


def assert_verdicts(results, cells):
    expected = {case: cell.partition(":")[0] for case, cell in cells.items()}
    assert {result.id: result.verdict for result in results} == expected, results


@pytest.mark.parametrize(
    ("name", "proxy"),
    [
        ("Dante", dante),
        ("microsocks", microsocks),
        ("tiny-proxy", tiny_proxy),
        ("OpenSSH", openssh),
    ],
)
def test_a_socks_server_gets_the_verdicts_of_the_table(start, monkeypatch, name, proxy):
    # A busy server must still get the pieces of a greeting apart.
    monkeypatch.setattr("socksharness._conformance.servers.trial._DRIP_INTERVAL", 0.2)
    cells = documented(name)
    hanging = {case for case, cell in cells.items() if cell.endswith("hangs")}
    with start(proxy) as server:
        results = check_server(server, cells.keys() - hanging, timeout=20)
        results += check_server(server, hanging) if hanging else []
    assert_verdicts(results, cells)


@pytest.mark.parametrize("proxy", [tinyproxy, squid])
def test_an_http_proxy_gets_the_verdicts_of_the_table_and_passes_the_rest(start, proxy):
    with start(proxy) as server:
        results = check_server(f"http://{server}", login=LOGIN, timeout=20)
    assert_verdicts(results, {result.id: "pass" for result in results} | documented(proxy.__name__))


def test_any_status_but_zero_rejects_a_password(start):
    with start(microsocks, "-u", "ann", "-P", "secret") as server:
        [result] = check_server(server, ["wrong-password"], login=LOGIN)
    assert (result.verdict, "01 02" in result.detail) == ("pass", True)


@pytest.mark.parametrize(
    ("login", "message"),
    [
        (None, "it wants a login"),
        (("ann", "wrong"), "it rejects the login"),
    ],
)
def test_an_http_proxy_that_does_not_let_us_in_cannot_be_tested(start, login, message):
    with start(tinyproxy) as server, pytest.raises(ConnectionError, match=message):
        check_server(f"http://{server}", login=login, timeout=20)

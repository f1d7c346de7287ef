import json
import socket
from xml.etree import ElementTree

import pytest

from socksharness import Fault


@pytest.fixture
def check(run, socks_proxy):
    return lambda *options: run("check-server", f"127.0.0.1:{socks_proxy.port}", *options)


def test_json_has_an_id_a_verdict_and_a_detail(check):
    status, output = check("--case", "greeting", "--json")
    detail = "The one method that is offered is chosen. (RFC 1928 §3)"
    assert json.loads(output) == {
        "cases": [{"id": "greeting", "verdict": "pass", "detail": detail}]
    }
    assert status == 0


@pytest.mark.parametrize(
    ("fault", "options", "status"),
    [
        (Fault.truncate("reply", 3), [], 1),
        (Fault.truncate("reply", 3), ["--known", "connect-*"], 0),
        (Fault.close("reply"), [], 0),
        (Fault.close("reply"), ["--strict"], 1),
    ],
)
def test_the_status_and_the_junit_file_agree(check, socks_proxy, tmp_path, fault, options, status):
    socks_proxy.inject(fault)
    file = tmp_path / "reports" / "socks.xml"
    assert check("--case", "connect-name", "--junit", file, *options)[0] == status
    assert len(ElementTree.parse(file).findall("testcase[@name='connect-name']/failure")) == status


@pytest.mark.parametrize("code", [1, 2])
def test_a_server_that_opens_no_tunnel_cannot_be_tested(check, socks_proxy, code):
    socks_proxy.inject(Fault.code("reply", code))
    status, output = check("--case", "greeting", "--case", "relay-upload")
    assert (status, "opens no tunnel" in output) == (2, True)


def test_the_list_heeds_case_and_json(run):
    [case] = json.loads(run("check-client", "--list", "--json", "--case", "connect")[1])["cases"]
    assert (case["id"], case["source"]) == ("connect", "RFC 1928 §4")


@pytest.mark.parametrize("command", ["serve", "check-server", "check-client"])
def test_each_commands_help_has_an_example(run, command):
    assert f"\n  socksharness {command} " in run(command, "--help")[1]


@pytest.mark.parametrize(("command", "least"), [("check-server", 40), ("check-client", 20)])
def test_every_case_cites_its_source(run, command, least):
    lines = run(command, "--list")[1].splitlines()
    assert len(lines) >= least
    assert {line.split()[1] for line in lines} <= {"RFC", "SOCKS", "robustness"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check-server", "HOST:PORT"),
        ("check-server 1080", "HOST:PORT"),
        ("check-server 127.0.0.1:{closed}", "Connection refused"),
        ("check-server 127.0.0.1:{closed} --case nothing", "no case matches 'nothing'"),
        ("check-server http://127.0.0.1:{closed}", "Connection refused"),
        ("check-server http://127.0.0.1:{closed} --case bind", "no case matches 'bind'"),
        ("check-server https://127.0.0.1:{closed}", "TLS to the proxy cannot be checked"),
        ("check-server ftp://127.0.0.1:{closed} --list", "the scheme 'ftp' is not known"),
        ("check-server socks5://ann:secret@localhost", "--login"),
        ("check-server 127.0.0.1:{closed} --target-host shop.test", "IP address"),
        ("check-client -- curl", "{url}"),
        ("check-client -- no-such-program {{url}}", "no-such-program"),
        ("check-server 127.0.0.1:{closed} --timeout 0", "more than 0"),
        ("serve --port 70000", "not a port"),
        ("serve --host shop.test", "IP address"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(run, arguments, message):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        status, output = run(*arguments.format(closed=closed.getsockname()[1]).split())
    assert status == 2
    assert message in output


def test_the_list_has_the_cases_of_the_servers_protocol(run):
    def sources(*server):
        cases = json.loads(run("check-server", *server, "--list", "--json")[1])["cases"]
        return {case["source"].partition(" §")[0] for case in cases}

    assert sources("http://127.0.0.1:3128") == {"RFC 9110", "RFC 9112", "robustness"}
    assert sources() == sources("socks5h://127.0.0.1:1080")
    assert sources() == {"RFC 1928", "RFC 1929", "SOCKS 4", "SOCKS 4a", "robustness"}

import json
import signal
import socket
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from socksharness import Client, Fault
from socksharness._cli import main


@pytest.fixture
def run(capsys):
    def run(*arguments):
        try:
            status = main([*map(str, arguments)])
        except SystemExit as stop:
            status = stop.code
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
def check(run, socks_proxy):
    return lambda *options: run("check-server", f"127.0.0.1:{socks_proxy.port}", *options)


def test_serve_prints_its_url_first_and_a_transcript_for_each_connection(listener):
    command = [sys.executable, "-m", "socksharness", "serve", "--port", "0", "--login", "a:hunter2"]
    command += ["--route", f"shop.test={listener.getsockname()[1]}"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as serve:
        try:
            start, _, port = serve.stdout.readline().rpartition(":")
            with Client.open("127.0.0.1", int(port)) as client:
                client.connect(("shop.test", 80), ("a", "hunter2"))
        finally:
            serve.terminate()
        _, log = serve.communicate()
    assert (start, serve.returncode) == ("socks5h://127.0.0.1", 0)
    assert "CONNECT shop.test:80" in log
    assert "hunter2" not in log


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
        (Fault.truncate("reply", 3), ["--known", "unknown-*"], 0),
        (Fault.close("reply"), [], 0),
        (Fault.close("reply"), ["--strict"], 1),
    ],
)
def test_the_status_and_the_junit_file_agree(check, socks_proxy, tmp_path, fault, options, status):
    socks_proxy.inject(fault)
    file = tmp_path / "reports" / "socks.xml"
    assert check("--case", "unknown-command", "--junit", file, *options)[0] == status
    assert (
        len(ElementTree.parse(file).findall("testcase[@name='unknown-command']/failure")) == status
    )


def test_check_client_runs_a_command(run, program):
    curl = [program("curl"), "-fsS", "-x", "{proxy}", "{url}"]
    status, output = run("check-client", "--case", "reply-0?", "--", *curl)
    assert (status, output.splitlines()[-1]) == (
        0,
        "8 cases: 8 pass, 0 fail, 0 warn, 0 unsupported",
    )


def test_a_client_that_does_not_know_socks5h_is_tested_with_socks5(run, program):
    script = 'case {proxy}$all_proxy in *socks5h:*) exit 1; esac; "$0" -fsS -x {proxy} {url}'
    rest = ["--case", "re*-dns", "--case", "password", "--", "sh", "-c", script, program("curl")]
    status, output = run("check-client", *rest)
    assert (status, "--scheme socks5" in output) == (2, True)
    status, output = run("check-client", "--strict", "--scheme", "socks5", *rest)
    assert (status, output.splitlines()[-1]) == (
        0,
        "2 cases: 1 pass, 0 fail, 0 warn, 1 unsupported",
    )


def test_a_command_in_one_pair_of_quotes_is_explained(run):
    status, output = run("check-client", "--", "curl -x {proxy} {url}")
    assert (status, "separate words" in output) == (2, True)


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


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_a_client_that_hangs(program, listener, stop):
    # It fetches once, and in the next case connects to the listener and waits.
    hang = f"import socket; socket.create_connection({listener.getsockname()}).recv(1)"
    script = '"$0" -fsS -x {proxy} {url} || exec "$1" -c "$2"'
    command = [sys.executable, "-m", "socksharness", "check-client", "--timeout", "60"]
    command += ["--case", "reply-01", "--", "sh", "-c", script, program("curl")]
    with subprocess.Popen(
        [*command, sys.executable, hang],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as checker:
        hung, _ = listener.accept()
        with hung:
            checker.send_signal(stop)
            assert checker.wait(10) == (-stop if stop == signal.SIGKILL else 130)
            hung.settimeout(10)
            assert hung.recv(1) == b""


def test_a_daemon_that_a_client_has_started_ends_with_the_case(run, listener):
    client = f"""
import os, socket
held = socket.create_connection({listener.getsockname()})
left, leaving = os.pipe()
if os.fork():
    os.read(left, 1)
else:
    os.setsid()
    os.write(leaving, b".")
    held.recv(1)
"""
    run("check-client", "--scheme", "socks5", "--", sys.executable, "-c", client, "{url}")
    with listener.accept()[0] as held:
        held.settimeout(10)
        assert held.recv(1) == b""


def test_a_clients_last_error_is_quoted_and_not_its_output(run):
    script = "echo first >&2; echo no route >&2; echo a page; exit 3"
    status, output = run("check-client", "--", "sh", "-c", script, "{url}")
    assert status == 2
    assert output.endswith("it exits with 3: no route\n")

import contextlib
import json
import random
import signal
import ssl
import subprocess
import sys
from urllib.parse import urlsplit

import httpx
import pytest

from socksharness import Client, NoReplyError
from socksharness._cli.fault_text import parse_fault


@pytest.fixture
def serve():
    def start(*options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [sys.executable, "-m", "socksharness", "serve", *options]
        process = running.enter_context(subprocess.Popen(command, text=True, **pipes))
        running.callback(process.kill)
        return process

    with contextlib.ExitStack() as running:
        yield start


def test_it_prints_its_url_first_and_a_transcript_for_each_connection(serve, listener):
    process = serve("--login", "a:hunter2", "--route", f"shop.test={listener.getsockname()[1]}")
    start, _, port = process.stdout.readline().rpartition(":")
    with Client.open("127.0.0.1", int(port)) as client:
        client.connect(("shop.test", 80), ("a", "hunter2"))
    process.terminate()
    _, log = process.communicate()
    assert (start, process.returncode) == ("socks5h://127.0.0.1", 0)
    assert "CONNECT shop.test:80" in log
    assert "hunter2" not in log


def test_json_has_each_event_and_a_fault_that_never_fired_is_status_1(serve, website):
    faults = ["--fault", "code(reply, 503, connection=1)", "--fault", "reset(target='shpo.test')"]
    process = serve("--json", "--route", f"shop.test={website}", *faults)
    first = json.loads(process.stdout.readline())
    trust = ssl.create_default_context(cafile=first["ca_file"])
    proxy = httpx.Proxy(first["urls"]["https"], ssl_context=trust)
    answers = [httpx.get("http://shop.test/", auth=("a", "b"), proxy=proxy) for _ in range(2)]
    process.send_signal(signal.SIGINT)
    *connections, last = map(json.loads, process.stdout)
    refused, served = sorted(connections, key=lambda event: event["number"])

    assert [answer.status_code for answer in answers] == [503, 200]
    assert refused["faults"] == ["Fault.code('reply', 503, connection=1)"]
    assert served["target"] == {"host": "shop.test", "port": 80, "is_name": True}
    assert served["requests"][0]["headers"]["Authorization"] == "***"
    assert last["unfired_faults"] == ["Fault.reset('data', target='shpo.test')"]
    assert (process.wait(), "never fired" in process.stderr.read()) == (1, True)


def test_a_forward_takes_commands_until_its_input_ends(serve, listener):
    def tell(line):
        print(line, file=process.stdin, flush=True)
        return process.stdout.readline().strip()

    process = serve("--forward", f"127.0.0.1:{listener.getsockname()[1]}", "--control")
    url = urlsplit(process.stdout.readline().strip())
    with Client.open(url.hostname, url.port) as near, Client(listener.accept()[0]) as far:
        assert tell("\ufeffinject raw(data, b'hi', direction=upstream)\r") == "ok"
        assert far.receive(2) == b"hi"
        assert "no reply phase" in tell("inject stall(reply)")
        assert tell("explode").startswith("error: ")
        assert [tell("clear"), tell("down")] == ["ok", "ok"]
        with pytest.raises(NoReplyError, match="reset"):
            near.receive()
    with pytest.raises(ConnectionRefusedError):
        Client.open(url.hostname, url.port)
    assert tell("up") == "ok"
    with Client.open(url.hostname, url.port):
        listener.accept()[0].close()
    assert (tell("down"), process.communicate()[0], process.returncode) == ("ok", "", 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--fault", "latency 0.2"], "like latency(0.2"),
        (["--fault", "lag(1)"], "no fault 'lag'"),
        (["--fault", "latency()"], "seconds"),
        (["--fault", "latency(slow)"], "a number"),
        (["--fault", "latency(1, jiter=2)"], "jiter"),
        (["--fault", "reset(optional=no)"], "True or False"),
        (["--fault", "raw(data, __import__('os').getcwd())"], "is not a fault"),
        (["--forward", "5432"], "host:port"),
        (["--forward", "localhost:1", "--login", "a:b"], "--login is for a proxy"),
        (["--upstream", "ftp://localhost:1"], "SCHEME://HOST:PORT"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(run, options, message):
    status, output = run("serve", *options)
    assert (status, message in output) == (2, True), output


def test_any_text_is_a_fault_that_reads_back_or_a_value_error():
    chance, valid = random.Random(0), 0
    kinds = ["stall", "latency", "partition", "loss", "code", "raw", "truncate", "x.y", ""]
    values = ["data", "reply", "3", "0.5", "-1", "b'x'", "'a'", "None", "[1]", "(", "\0", "1e999"]
    names = ["", "", "", "after=", "target=", "connection=", "seed=", "probability=", "**"]
    for _ in range(5000):
        words = [chance.choice(names) + chance.choice(values) for _ in range(chance.randint(0, 2))]
        try:
            fault = parse_fault(f"{chance.choice(kinds)}({', '.join(words)})")
        except ValueError:
            continue
        assert vars(parse_fault(repr(fault))) == vars(fault)
        valid += 1
    assert valid > 200

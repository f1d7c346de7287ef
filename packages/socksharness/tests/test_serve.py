import subprocess
import sys

from socksharness import Client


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

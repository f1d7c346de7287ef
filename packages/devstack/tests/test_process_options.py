"""A process's signal, user and named ports, and waiting for its log."""

import os
import pwd
import re
import signal
import socket
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devstack import ProcessError, Ready, process
from devstack._layers.process.log import Search

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")

TWO_PORTS = """
import signal, socket, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
first = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print(*sys.argv[3:])
signal.sigwait([signal.SIGUSR1])
second = socket.create_server(("127.0.0.1", int(sys.argv[2])))
signal.pause()
"""
PARROT = """
import socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print("hello")
while (text := server.accept()[0].makefile().read()) != "die":
    print(text, end="")
sys.exit("last words")
"""


@pytest.mark.parametrize("given", [signal.SIGQUIT, "SIGQUIT", "quit"])
def test_the_stop_signal_arrives_even_if_we_ignore_it(app, tmp_path, given):
    script = "trap 'touch clean; exit' QUIT; trap '' TERM; echo up; while :; do sleep 0.05; done"
    argv = ["sh", "-c", f"ulimit -c 0; {script}"]
    app.add(process("db", argv, cwd=tmp_path, ready=Ready.log("up"), stop_signal=given))
    before = signal.signal(signal.SIGQUIT, signal.SIG_IGN)  # As in a shell's background job.
    try:
        with app.assemble():
            pass
    finally:
        signal.signal(signal.SIGQUIT, before)
    assert (tmp_path / "clean").exists()


@pytest.mark.parametrize(
    "options",
    [{"stop_signal": "SIGNOPE"}, {"stop_signal": 0}, {"restart": True}, {"max_restarts": 1}],
)
def test_a_mistaken_option_is_named_at_once(options):
    with pytest.raises(ValueError, match=f"process 'bad': {min(options)} "):
        process("bad", ["true"], **options)


@as_root
@pytest.mark.parametrize("user", ["nobody", pwd.getpwnam("nobody").pw_uid])
def test_another_user_gets_its_own_folder_home_and_groups(app, user):
    script = 'touch made; echo "$(id) $USER $HOME." >> /dev/stderr; exec sleep 1000'
    app.add(process("db", ["sh", "-c", script], cwd="{dir}", user=user, ready=Ready.log(".")))
    identity = subprocess.check_output(["id", "nobody"], text=True).strip()
    with app.assemble() as stack:
        db, account = stack["db"], pwd.getpwnam("nobody")
        assert db.log.read_text() == f"{identity} nobody {account.pw_dir}.\n"
        assert (db.dir / "made").stat().st_uid == account.pw_uid
    assert not db.dir.exists()


@pytest.mark.parametrize(
    ("user", "message"), [("no-such-user", "has no such user"), ("root", "only root can")]
)
def test_a_user_that_we_cannot_become_is_refused(app, monkeypatch, user, message):
    monkeypatch.setattr(os, "geteuid", lambda: 12345)
    app.add(process("db", ["true"], user=user))
    with pytest.raises(ProcessError, match=message), app.assemble():
        pass


def test_a_named_port_is_another_one_and_survives_an_outage(app, python, accepts, until):
    argv = python(TWO_PORTS, "{port}", "{port:admin}", "{{port:admin}}", "{port:fixed}", "end")
    app.add(process("mail", argv, ports={"fixed": 7}, ready=Ready.log("end")))
    with app.assemble() as stack:
        mail, ports = stack["mail"], stack["mail"].ports
        assert mail.log.read_text() == "{port:admin} 7 end\n"
        with stack.stopped("mail"):
            pass
        os.kill(mail.pid, signal.SIGUSR1)
        until(lambda: accepts(ports["admin"]))
        assert mail.ports == {"admin": ports["admin"], "fixed": 7}
        assert mail.port != ports["admin"]


def test_by_default_a_program_must_listen_on_all_its_ports(app, python):
    app.add(process("mail", python(TWO_PORTS, "{port}", "{port:admin}"), start_timeout=1))
    with pytest.raises(ProcessError, match=r"nothing listens .* its {port:admin}"), app.assemble():
        pass


def test_readiness_can_go_by_one_named_port(app, python):
    argv = python(TWO_PORTS, "{port:smtp}", "{port}")
    app.add(process("mail", argv, env={"ON": "{port:smtp}"}, ready=Ready.tcp("smtp")))
    with app.assemble() as stack:
        assert stack.health()["mail"].ok
        assert stack["mail"].env["ON"] == str(stack["mail"].ports["smtp"])


@pytest.fixture
def parrot(app, python):
    app.add(process("parrot", python(PARROT, "{port}")))
    with app.assemble() as stack:
        yield stack


def tell(stack, text):
    with socket.create_connection(("127.0.0.1", stack["parrot"].port)) as client:
        client.sendall(text.encode())


def test_each_wait_returns_one_more_line_and_texts_do_not_use_up_each_other(parrot):
    tell(parrot, "job 1 done\nstarted\njob 2 done\njob 3 do")
    wait = parrot["parrot"].wait_for_log
    assert [wait("done"), wait("done"), wait("hello")] == ["job 1 done", "job 2 done", "hello"]
    with pytest.raises(TimeoutError, match=r"(?s)'done'.*job 3 do$"):
        wait("done", timeout=0.05)
    tell(parrot, "ne\n")
    assert wait(re.compile(r"^job [3-9]")) == "job 3 done"


def test_a_wait_sees_nothing_of_an_earlier_run_or_test(app, parrot, until):
    def is_hidden(text):
        with pytest.raises(TimeoutError, match="earlier run or test"):
            parrot["parrot"].wait_for_log(text, timeout=0)

    tell(parrot, "first\n")
    parrot["parrot"].wait_for_log("firs")
    with parrot.stopped("parrot"):
        pass
    is_hidden("first")
    tell(parrot, "second\n")
    parrot["parrot"].wait_for_log("secon")
    with app.assemble(share=parrot):
        is_hidden("second")


def test_a_wait_ends_as_soon_as_the_program_does(parrot):
    tell(parrot, "die")
    with pytest.raises(ProcessError, match=r"(?s)status 1, and no line.*last words"):
        parrot["parrot"].wait_for_log("never", timeout=1000)
    assert parrot["parrot"].wait_for_log("last") == "last words"
    with pytest.raises(ExceptionGroup):
        parrot.close()


@pytest.mark.anyio
async def test_on_the_stacks_loop_only_the_async_wait_is_allowed(app, python):
    app.add(process("parrot", python(PARROT, "{port}")))
    async with app.assemble() as stack:
        tell(stack, "news\n")
        with pytest.raises(RuntimeError, match="async_wait_for_log"):
            stack["parrot"].wait_for_log("news")
        assert await stack["parrot"].async_wait_for_log("news") == "news"


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("aé \n").map(str.encode) | st.sampled_from([b"\xff", b"\r\n"])))
def test_a_search_finds_the_same_lines_however_they_are_written(tmp_path_factory, writes):
    path = tmp_path_factory.getbasetemp() / "searched.log"
    search, found, whole = Search(path, "aé", 0), [], b"".join(writes) + b"\n"
    with path.open("wb", 0) as log:
        for start in range(0, len(whole), 3):
            log.write(whole[start : start + 3])
            found += iter(search.next_line, None)
    assert found == [line for line in whole.decode(errors="replace").splitlines() if "aé" in line]


def test_a_restart_policy_does_not_hide_a_crash_from_a_test(app, until):
    app.add(process("flaky", ["false"], restart="always", backoff=0.01, watch="no-such-path"))
    with pytest.raises(ExceptionGroup, match="flaky"), app.assemble() as stack:
        until(lambda: stack.health()["flaky"].status == "crashed")

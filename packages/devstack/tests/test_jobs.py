import pytest

from devstack import Layer, ProcessError, job, scratch_dir


def test_a_dependant_starts_once_the_job_has_succeeded(app):
    app.add(job("build", ["sh", "-c", "sleep 0.05; printf built | tee result"], cwd="{dir}"))
    app.add(Layer("site", lambda build: (build.dir / "result").read_text()))
    with app.assemble() as stack:
        assert stack["site"] == "built"
        assert stack["build"].wait_for_log("built") == "built"
        assert all(stack.health().values())


@pytest.mark.parametrize(
    ("script", "message"),
    [("exit 3", "exited with status 3"), ("kill -9 $$", "signal 9"), ("sleep 99", "within 0.5 s")],
)
def test_a_failed_job_shows_its_log_and_starts_no_dependant(
    app, declare, events, alive, script, message
):
    app.add(job("migrate", ["sh", "-c", f"echo $$; {script}"], timeout=0.5))
    declare("api", "migrate")
    with pytest.raises(ProcessError, match=f"job 'migrate' .*{message}") as caught, app.assemble():
        pass
    assert events == []
    assert not alive(int(str(caught.value).splitlines()[-1]))


def test_what_a_job_leaves_running_is_ended(app, alive):
    app.add(job("fork", ["sh", "-c", "sleep 1000 & echo $!"]))
    with app.assemble() as stack:
        assert not alive(int(stack["fork"].log.read_text()))


@pytest.mark.parametrize(
    ("reset", "rerun", "runs"), [(True, True, 2), (True, False, 1), (False, True, 1)]
)
def test_a_job_runs_again_when_a_reset_has_undone_its_work(app, reset, rerun, runs):
    app.add(scratch_dir())
    app.add(Layer("db", lambda scratch: scratch, reset=(lambda _: None) if reset else None))
    app.add(Layer("url", lambda db: db))
    app.add(job("migrate", ["sh", "-c", "printf x >> runs"], cwd=lambda url: url, rerun=rerun))
    with app.assemble() as stack:
        stack.reset()
        assert (stack["db"] / "runs").read_text() == "x" * runs

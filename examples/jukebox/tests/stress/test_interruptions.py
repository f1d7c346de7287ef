import os
import signal

import pytest

pytestmark = pytest.mark.timeout(300)
# In the order in which a run reaches them, so that each run starts on what the last one left.
STAGES = ["postgres golden", "sqlite golden", "fixture set", "test"]


@pytest.mark.parametrize(
    ("kill", "stages"), [(os.killpg, STAGES), (os.kill, ["test"])], ids=["group", "runner"]
)
def test_a_killed_run_leaves_no_process_and_the_next_takes_its_files(machine, kill, stages):
    for stage in stages:
        run = machine.held_at(stage)
        kill(run.pid, signal.SIGKILL)
        run.wait()
        machine.assert_quiet()
    machine.passes(machine.pytest())
    machine.assert_clean()


@pytest.mark.parametrize(("workers", "stages"), [("-n0", STAGES), ("-n1", STAGES[:1])])
def test_ctrl_c_leaves_nothing(machine, workers, stages):
    for stage in stages:
        run = machine.held_at(stage, workers)
        os.killpg(run.pid, signal.SIGINT)
        assert machine.status(run, 30) == pytest.ExitCode.INTERRUPTED, run.said()
        machine.assert_clean()

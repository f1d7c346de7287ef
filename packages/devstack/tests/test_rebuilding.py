"""What becomes of the layers that need one which an outage has closed and built again."""

import itertools

import pytest

from devstack import Layer, Ready, process


@pytest.fixture
def numbered(app):
    app.add(Layer("db", itertools.count().__next__))


@pytest.mark.usefixtures("numbered")
def test_dependants_at_any_depth_get_the_new_value_and_no_other_is_disturbed(app, declare, events):
    app.add(Layer("repository", lambda db: [db]))
    app.add(Layer("api", lambda repository=None: [repository]))
    declare("bystander")
    with app.assemble() as stack:
        with stack.stopped("db"):
            assert stack["api"] == [[0]]
        assert stack["api"] == [[1]]
        assert all(stack.health().values())
        assert events == ["open bystander"]


@pytest.mark.usefixtures("numbered")
def test_a_borrowers_layers_are_rebuilt_whichever_stack_had_the_outage(app):
    app.add(Layer("api", lambda db: [db]))
    with app.assemble(only="db") as lender, app.assemble(share=lender) as stack:
        for life, either in enumerate([lender, stack], 1):
            with either.stopped("db"):
                pass
            assert stack["api"] == [life]


@pytest.mark.usefixtures("numbered")
def test_a_dependant_waits_for_the_last_of_two_outages(app):
    app.add(Layer("cache", itertools.count().__next__))
    app.add(Layer("api", lambda db, cache: (db, cache)))
    with app.assemble() as stack:
        with stack.stopped("cache"):
            with stack.stopped("db"):
                pass
            assert not stack.health()["api"].ok
        assert stack["api"] == (1, 1)


@pytest.mark.usefixtures("numbered")
def test_a_dependant_that_cannot_be_rebuilt_raises_and_is_not_called_healthy(app):
    app.add(Layer("api", lambda db: 1 / (1 - db)))
    with app.assemble() as stack:
        with pytest.raises(ZeroDivisionError, match="'api'"), stack.stopped("db"):
            pass
        assert not stack.health()["api"].ok


@pytest.mark.usefixtures("numbered")
@pytest.mark.parametrize("also_stopped", [False, True])
def test_a_rebuilt_process_keeps_its_port_and_folder(app, tcp_server, also_stopped):
    script = ["sh", "-c", 'echo "on $DB" >> runs; exec "$@"', "sh", *tcp_server]
    app.add(process("api", script, env=lambda db: {"DB": db}, cwd="{dir}", ready=Ready.tcp()))
    with app.assemble() as stack:
        api, port = stack["api"], stack["api"].port
        with stack.stopped("api" if also_stopped else "db"):
            if also_stopped:
                with stack.stopped("db"):
                    pass
        assert (stack["api"], api.port) == (api, port)
        assert (api.dir / "runs").read_text() == "on 0\non 1\n"


@pytest.mark.usefixtures("numbered")
def test_an_error_in_closing_on_a_closed_need_fails_no_test_but_a_real_one_does(app, caplog):
    @app.layer
    def session(db):
        yield
        raise OSError(f"cannot commit to {db}")

    with pytest.raises(ExceptionGroup) as caught, app.assemble() as stack, stack.stopped("db"):
        pass
    assert [str(error) for error in caught.value.exceptions] == ["cannot commit to 1"]
    assert "cannot commit to 0" in caplog.text

import pytest

from socksharness import check_client
from socksharness._conformance.clients.program import fill


@pytest.mark.parametrize("program", ["true", "false"])
def test_a_client_that_never_uses_the_proxy_cannot_be_tested(program):
    with pytest.raises(ConnectionError, match="does not use the proxy"):
        check_client([program, "{url}"])


def test_a_client_reaches_the_users_own_server_and_an_unfired_fault_is_no_pass(program, website):
    command = [program("curl"), "-fsS", "-x", "{proxy}", "http://{host}:{port}/"]
    cases = ["reply-coalesced", "bound-name"]  # This server never speaks first.
    unfired, fired = check_client(command, cases, server_port=website)
    assert (unfired.verdict, fired.verdict) == ("unsupported", "pass")
    assert "not tried" in unfired.detail


@pytest.mark.parametrize(
    ("user", "expected"),
    [("", ["f('', {})", "{other}"]), ("ann", ["--user=ann", "f('ann', {})", "{other}"])],
)
def test_a_word_for_the_login_is_left_out_when_there_is_none(user, expected):
    assert fill(["--user={user}", "f('{user}', {})", "{other}"], {"user": user}) == expected

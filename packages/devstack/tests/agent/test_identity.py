"""Whom a test speaks for, unless it says otherwise."""

import pytest

from devstack import Auth, Identity
from devstack.agent import Finish, Script, run_query

ACME = Identity("acme", "buyer", "web", frozenset({"refund"}))
CLAIMS = {"tenant": "acme", "sub": "buyer", "sid": "web", "scope": "refund"}
WHO = Script(lambda ctx: Finish([ctx.identity.tenant, ctx.identity.user, *ctx.identity.scopes]))


class OwnAuth(Auth):
    token = "any"

    async def verify(self, token):
        return ACME


@pytest.mark.parametrize(
    "changes",
    [
        {"identity": ACME},
        {"identity": ACME, "skip": ["auth"]},
        {"config": {"auth": {"claims": CLAIMS}}},
        {"auth": OwnAuth()},
    ],
)
def test_the_client_and_the_helpers_follow_an_overridden_identity(boot, start, changes):
    stack = boot(planner=WHO, **changes)
    task_id = start(stack.client())
    expected = ["acme", "buyer", "refund"]
    assert stack["events"].wait("task.completed").payload["result"] == expected
    assert run_query(stack, "go").result == expected
    assert stack["run_loop"].trajectory(task_id) == ()
    stack.close()
    assert stack["events"].history() == stack["events"].history(identity=ACME) != []


def test_a_client_may_change_one_part_of_it(boot, start):
    stack = boot(planner=WHO, identity=ACME)
    start(stack.client(user="other"))
    done = stack["events"].wait("task.completed", identity=Identity("acme", "other", "web"))
    assert done.payload["result"] == ["acme", "other", "refund"]


def test_a_token_with_only_the_claims_of_rfc_9068_needs_them_named(boot, control, start):
    claims = {"tenant": None, "sid": None, "client_id": "app", "jti": "1"}
    refused = control(boot().client(claims=claims), "start", query="go")
    assert (refused.status_code, "auth.tenant_claim" in refused.text) == (403, True)

    auth = {"issuer": "https://id.test", "tenant_claim": "iss", "session_claim": "client_id"}
    stack = boot({"auth": auth}, planner=WHO)
    start(stack.client(claims=claims))
    stack["events"].wait("task.completed", identity=Identity("https://id.test", "dev", "app"))

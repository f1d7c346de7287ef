"""Whose a thing is. Two identities see the same things if tenant, user and session all agree."""

import contextlib
from dataclasses import replace
from typing import NamedTuple

from devstack import Auth, AuthError, Identity, Layer, Stack
from devstack.agent._base.errors import AgentError

DEV = Identity("dev", "dev", "dev")

RUNTIME = Identity("devstack", "runtime", "runtime")
"""Holds the runtime's own records, in kinds that no caller's request can read or write."""


class Owner(NamedTuple):
    tenant: str
    user: str
    session: str


def owner_of(identity: Identity) -> Owner:
    if not isinstance(identity, Identity):
        raise TypeError(f"expected a devstack.Identity(tenant, user, session), not {identity!r}")
    if not (identity.tenant and identity.user and identity.session):
        missing = " and no ".join(part for part in Owner._fields if not getattr(identity, part))
        raise AgentError(
            "incomplete_identity",
            f"the identity has no {missing}. A token gives these as 'tenant', 'sub' and 'sid'. "
            "If yours has other claims, name them in auth.tenant_claim, auth.user_claim and "
            "auth.session_claim, such as 'iss', 'sub' and 'client_id'",
        )
    return Owner(identity.tenant, identity.user, identity.session)


def run_of(identity: Identity) -> str:
    owner_of(identity)
    if not identity.run:
        raise AgentError("incomplete_identity", "the identity has no run, and this call needs one")
    return identity.run


def across_sessions(identity: Identity) -> Identity:
    """Return the holder of what all the sessions of one user share."""
    tenant, user, _ = owner_of(identity)
    return Identity(tenant, user, "*")


async def _default_identity(auth: Auth | None = None) -> Identity:
    """Return whom the auth layer's own token speaks for, if it has one."""
    if auth is not None:
        with contextlib.suppress(RuntimeError, AuthError):
            return replace(await auth.verify(auth.token), claims={})  # They would expire.
    return DEV


default_identity = Layer("identity", _default_identity)


def chosen(identity: Identity | None, stack: Stack) -> Identity:
    """Return the identity that a test has named, or else the one that `stack.client()` has."""
    return (stack.get(default_identity) or DEV) if identity is None else identity

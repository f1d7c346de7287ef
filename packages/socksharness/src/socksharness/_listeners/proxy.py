"""A server on a loopback port, for real clients."""

import errno
import os
import threading
from collections.abc import Collection
from concurrent.futures import Future
from functools import partial
from typing import Self, TypeAlias
from urllib.parse import quote

import anyio
from anyio.from_thread import BlockingPortal

from socksharness._sessions.network import Network
from socksharness._sessions.seams import Accept, Dial, Egress
from socksharness._sessions.server import Server, raise_failed_check
from socksharness._streams.sockets import Listener
from socksharness._wire.identity import Identity, Provider
from socksharness._wire.socks import as_ip

Login: TypeAlias = Identity | tuple[str, str]

_SCHEMES = ("socks5h", "socks5", "socks4a", "socks4")
_VARIABLES = ("all", "http", "https", "ftp", "ws", "wss", "socks", "grpc")
_OUT_OF_ROOM = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)


class Proxy(Server):
    """A `Server` that listens, in a thread of its own, within ``with`` or ``async with``.

    It reaches loopback, its routes and the hosts that match a glob in ``allow``. Any other target
    gets reply 02, and is not looked up.
    """

    def __init__(
        self,
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        allow: Collection[str] = (),
        provider: Provider | None = None,
        dial: Dial | None = None,
        egress: Egress | None = None,
        accept: Accept | None = None,
    ) -> None:
        self.host = "127.0.0.1" if host == "localhost" else host
        if as_ip(self.host) is None:
            raise ValueError(f"a proxy listens on an IP address, and {host!r} is not one")
        network = Network(allow, bind_host=self.host)
        super().__init__(
            dial=dial or network.dial,
            egress=egress or network.egress,
            accept=accept or network.accept,
            provider=provider,
        )
        self._asked_port = port
        self._listener: Listener | None = None
        self._thread: threading.Thread | None = None

    @property
    def port(self) -> int:
        """The port that it listens on."""
        if self._listener is None:
            raise RuntimeError("the proxy has no port yet: use `with Proxy() as proxy:`")
        return self._listener.address.port

    @property
    def url(self) -> str:
        """Its URL, with the scheme socks5h: a client then leaves names for the proxy to resolve."""
        return self.url_for()

    def url_for(self, scheme: str = "socks5h", identity: Login | None = None) -> str:
        """Its URL for a scheme. ``identity`` is an `Identity`, or a `(user, password)`."""
        if scheme not in _SCHEMES:
            raise ValueError(f"{scheme!r} is not one of {', '.join(_SCHEMES)}")
        login = ""
        if isinstance(identity, tuple):
            identity = Identity(*identity)
        if identity is not None:  # SOCKS 4 has only a user, which carries the token.
            parts = [identity.secret] if "4" in scheme else [identity.name, identity.secret]
            login = ":".join(quote(part, safe="") for part in parts) + "@"
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{scheme}://{login}{host}:{self.port}"

    @property
    def env(self) -> dict[str, str]:
        """Variables that send a program's traffic here, whatever its own environment says."""
        return self.env_for()

    def env_for(self, scheme: str = "socks5h", identity: Login | None = None) -> dict[str, str]:
        """The variables of `env`, for another scheme or with a login."""
        names = [f"{prefix}_proxy" for prefix in (*_VARIABLES, "no")]
        names += [name.upper() for name in names]
        names += (name for name in os.environ if name.lower().endswith("_proxy"))
        url = self.url_for(scheme, identity)
        return {name: "" if name.lower().endswith("no_proxy") else url for name in names}

    def __enter__(self) -> Self:
        if self._thread is not None:
            raise RuntimeError("this proxy is running already")
        self._listener = Listener(self.host, self._asked_port)
        started: Future[BlockingPortal] = Future()
        run = partial(anyio.run, self._run, self._listener, started)
        self._thread = threading.Thread(target=run, name="socksharness proxy", daemon=True)
        self._thread.start()
        self._portal = started.result()
        return self

    def __exit__(self, *_: object) -> None:
        assert self._thread is not None
        self._portal.call(self._portal.stop)
        self._thread.join()
        self._thread = None
        raise_failed_check(self)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    async def _run(self, listener: Listener, started: Future[BlockingPortal]) -> None:
        async def accept_all() -> None:
            while True:
                try:
                    group.start_soon(self, await listener.accept())
                except OSError as error:
                    # The client waits in the backlog until some descriptor is free.
                    await anyio.sleep(0.05 if error.errno in _OUT_OF_ROOM else 0)

        try:
            async with anyio.create_task_group() as group, BlockingPortal() as portal:
                group.start_soon(accept_all)
                started.set_result(portal)
                await portal.sleep_until_stopped()
                group.cancel_scope.cancel()
        finally:
            listener.close()

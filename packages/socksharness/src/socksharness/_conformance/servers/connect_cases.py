"""Opening a tunnel. These cases run in both protocols."""

from socksharness._conformance.results import ROBUSTNESS
from socksharness._conformance.servers.trial import Trial
from socksharness._conformance.servers.verdicts import Cases, VerdictError, require, verdict

socks, http = Cases(), Cases()


@socks("RFC 1928 §4")
@http("RFC 9110 §9.3.6")
async def connect_ipv4(trial: Trial) -> None:
    """CONNECT reaches an IPv4 address."""
    if ":" in trial.host:  # The other cases then use IPv6, and IPv4 is the one in doubt.
        await _may_connect(trial, "127.0.0.1")
    else:
        await trial.exchange(*await trial.connect(trial.target()))


async def _may_connect(trial: Trial, host: str, name: str | None = None) -> None:
    await trial.exchange(*await trial.connect(trial.target(host), name, "unsupported"))


@socks("RFC 1928 §5")
@http("RFC 9112 §3.2.3")
async def connect_ipv6(trial: Trial) -> None:
    """CONNECT reaches an IPv6 address."""
    if ":" in trial.host:
        await trial.exchange(*await trial.connect(trial.target()))
    else:
        await _may_connect(trial, "::1")


@socks("RFC 1928 §5")
@http("RFC 9112 §3.2.3")
async def connect_name(trial: Trial) -> None:
    """CONNECT reaches a name."""
    await _may_connect(trial, "127.0.0.1", "localhost")


@socks(ROBUSTNESS)
async def connect_address_as_name(trial: Trial) -> None:
    """CONNECT reaches an IP address that is sent as a name, as many clients send one."""
    await _may_connect(trial, trial.host, trial.host)


@socks("RFC 1928 §4")
@http("RFC 9112 §2.2")
async def request_fragmented(trial: Trial) -> None:
    """A request may come in pieces."""
    await trial.see_it_connect()
    client, target = await trial.ready_client(), trial.target()
    await trial.drip(client, trial.connect_request(target.address))
    await trial.expect_grant(client, "fail")
    await trial.exchange(client, await trial.accepted(target))


@socks(ROBUSTNESS)
@http(ROBUSTNESS)
async def request_cut_off(trial: Trial) -> None:
    """A client that leaves within its request is let go."""
    await trial.see_it_connect()
    client = await trial.ready_client()
    await client.send(trial.connect_request(trial.closed_port())[:5])
    await client.send_eof()
    require(await trial.closes(client), "the connection stays open")


@socks(ROBUSTNESS)
@http(ROBUSTNESS)
async def pipelined_data(trial: Trial) -> None:
    """Data may come with the request."""
    await trial.see_it_connect()
    client, target = await trial.ready_client(), trial.target()
    await client.send(trial.connect_request(target.address) + b"early")
    await trial.expect_grant(client, "warn")
    await trial.expect(await trial.accepted(target), b"early")


@socks(ROBUSTNESS)
@http(ROBUSTNESS)
async def idle_neighbour(trial: Trial) -> None:
    """A client that says nothing does not hold up the next."""
    await trial.see_it_connect()
    await trial.client()
    try:
        await trial.tunnel()
    except VerdictError as error:
        verdict("warn", f"the next client is not served: {error.reason}")

"""HTTP: the rules of CONNECT, and its passwords."""

import h11

from socksharness._conformance.servers.http_trial import (
    HttpTrial,
    authorization,
    connect_request,
    expect_challenge,
    field,
    is_success,
    refused,
    unless_forbidden,
)
from socksharness._conformance.servers.verdicts import (
    Cases,
    not_tried,
    preparing,
    require,
    tolerate_silence,
)
from socksharness._wire.http import encode_message

http = Cases()


@http("RFC 9112 §2.3")
async def connect_http10(trial: HttpTrial) -> None:
    """CONNECT may come in HTTP/1.0, with no Host."""
    await trial.see_it_connect()
    client, target = await trial.client(), trial.target()
    await client.send(
        encode_message(f"CONNECT {target.address} HTTP/1.0", *authorization(trial.login))
    )
    await tolerate_silence(trial.expect_grant(client, "unsupported"))
    await trial.exchange(client, await trial.accepted(target))


@http("RFC 9110 §9.3.6")
async def connect_no_length(trial: HttpTrial) -> None:
    """A 2xx response to CONNECT has no Content-Length and no Transfer-Encoding."""
    with preparing():
        response = await trial.answer(trial.connect_request(trial.target().address))
        if not is_success(response.status_code):
            refused("CONNECT", response.status_code, None)
    for name in ("Content-Length", "Transfer-Encoding"):
        require(field(response, name) is None, f"it has {name}: {field(response, name)}")


async def _status(trial: HttpTrial, request: bytes) -> int:
    await trial.see_it_connect()
    return unless_forbidden((await tolerate_silence(trial.answer(request))).status_code)


@http("RFC 9110 §9.3.6")
async def connect_refused(trial: HttpTrial) -> None:
    """A target that refuses gives a 5xx."""
    status = await _status(trial, trial.connect_request(trial.closed_port()))
    require(not is_success(status), f"it is granted with {status}")
    require(status >= 500, f"it gets {status}, not a 5xx", "warn")


async def _rejects(trial: HttpTrial, *authorities: str) -> None:
    await trial.see_it_connect()
    statuses = {}
    for authority in authorities:
        response = await tolerate_silence(trial.answer(trial.connect_request(authority)))
        require(not is_success(response.status_code), f"{authority} is granted")
        statuses[authority] = response.status_code
    for authority, status in statuses.items():
        unless_forbidden(status)
        require(400 <= status < 500, f"{authority} gets {status}, not a 4xx", "warn")


@http("RFC 9110 §9.3.6")
async def connect_bad_port(trial: HttpTrial) -> None:
    """A port that is too large, or is not a number, is rejected."""
    address = trial.target().address  # A careless parser reads its port from both forms.
    await _rejects(trial, str(address._replace(port=address.port + (1 << 16))), f"{address}x")


@http("RFC 9110 §9.3.6")
async def connect_no_port(trial: HttpTrial) -> None:
    """A port that is empty or missing is rejected."""
    host = str(trial.closed_port()).rpartition(":")[0]
    await _rejects(trial, f"{host}:", host)


@http("RFC 9112 §3")
async def request_malformed(trial: HttpTrial) -> None:
    """A request line with a word too many gets 400."""
    request = trial.connect_request(trial.target().address).replace(b"\r\n", b" more\r\n", 1)
    status = await _status(trial, request)
    require(status == 400, f"it gets {status}, not 400", "warn")


@http("RFC 9112 §5.1")
async def request_space_before_colon(trial: HttpTrial) -> None:
    """A field with a space between its name and its colon gets 400."""
    request = trial.connect_request(trial.target().address)[:-2] + b"X-Spaced : 1\r\n\r\n"
    status = await _status(trial, request)
    require(status == 400, f"it gets {status}, not 400")


async def _without_login(trial: HttpTrial) -> h11.Response:
    await trial.see_it_connect()
    response = await tolerate_silence(trial.answer(connect_request(trial.target().address, None)))
    if is_success(response.status_code):
        not_tried("it asks for no password")
    return response


@http("RFC 9110 §11.7.1", needs_login=True)
async def password_skipped(trial: HttpTrial) -> None:
    """CONNECT with no password gets 407, with Proxy-Authenticate."""
    expect_challenge(await _without_login(trial))


@http("RFC 9110 §11.4", needs_login=True)
async def wrong_password(trial: HttpTrial) -> None:
    """CONNECT with a wrong password gets 407, with Proxy-Authenticate."""
    with preparing():
        await _without_login(trial)
    request = connect_request(trial.target().address, trial.wrong_login())
    response = await tolerate_silence(trial.answer(request))
    require(not is_success(response.status_code), "it is accepted")
    expect_challenge(response)

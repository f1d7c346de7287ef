import random
from ipaddress import IPv4Address, IPv6Address

import pytest

from socksharness import Address, Command, ProtocolError
from socksharness._wire import socks as wire

HOME = Address(IPv4Address("127.0.0.1"), 80)
MESSAGES = [
    (wire.decode_opening, "05 02 00 02", ((0, 2),)),
    (wire.decode_opening, "04 01 0050 7f000001 6100", (Command.CONNECT, HOME, "a")),
    (wire.decode_opening, "04 02 0050 00000001 00 6200", (Command.BIND, ("b", 80), "")),
    (wire.decode_credentials, "01 01 61 02 c3a9", ("a", "é")),
    (wire.decode_request, "05 01 00 01 7f000001 0050", (Command.CONNECT, HOME, None)),
    (wire.decode_request, "05 02 00 03 01 62 ffff", (Command.BIND, ("b", 65535), None)),
    (wire.decode_answer, f"05 05 00 04 {1:032x} 0001", (5, (IPv6Address("::1"), 1))),
    (wire.decode_answer4, "00 5a 0050 7f000001", (90, HOME)),
    (wire.decode_method, "05 ff", 255),
    (wire.decode_status, "01 02", 2),
    (wire.decode_frame, "0002 6162", b"ab"),
]


@pytest.mark.parametrize(("decode", "text", "message"), MESSAGES)
def test_a_message_is_read_once_it_is_whole_and_no_further(decode, text, message):
    data = bytes.fromhex(text)
    assert [decode(data[:length]) for length in range(len(data))] == [None] * len(data)
    assert decode(data) == decode(data + b"trailing") == (message, len(data))


@pytest.mark.parametrize(
    ("decode", "text", "offset", "rule"),
    [
        (wire.decode_opening, "47 45 54", 0, "VER"),
        (wire.decode_opening, "05 00", 1, "NMETHODS"),
        (wire.decode_opening, "04 03", 1, "CD"),
        (wire.decode_opening, "04 01 0050 7f000001" + "61" * 300, 263, "USERID"),
        (wire.decode_opening, "04 01 0050 00000001 00 00", 9, "a name must follow"),
        (wire.decode_credentials, "05", 0, "VER must be 01"),
        (wire.decode_credentials, "01 00", 1, "ULEN"),
        (wire.decode_request, "05 04", 1, "CMD"),
        (wire.decode_request, "05 01 01", 2, "RSV"),
        (wire.decode_request, "05 01 00 02", 3, "ATYP"),
        (wire.decode_request, "05 01 00 03 00", 4, "length"),
        (wire.decode_datagram, "00 01", 1, "RSV"),
        (wire.decode_datagram, "00 00 00 01 7f", 4, "within its header"),
    ],
)
def test_an_error_names_the_byte_and_the_rule(decode, text, offset, rule):
    with pytest.raises(ProtocolError, match=rule) as caught:
        decode(bytes.fromhex(text))
    assert caught.value.offset == offset


def outcome(decode, data):
    try:
        return decode(data)
    except ProtocolError as error:
        return str(error)


@pytest.mark.parametrize("seed", range(20))
def test_arbitrary_bytes_give_one_outcome_however_they_are_split(seed):
    rng = random.Random(seed)
    for _ in range(300):
        decode, text, _ = rng.choice(MESSAGES)
        data = bytearray.fromhex(text) + rng.randbytes(rng.randrange(20))
        for _ in range(rng.randrange(4)):
            data[rng.randrange(len(data))] = rng.choice([0, 1, 3, 4, 5, rng.randrange(256)])
        data = bytes(data)
        early = (outcome(decode, data[:length]) for length in range(len(data) + 1))
        assert next((o for o in early if o is not None), None) == outcome(decode, data)
        assert isinstance(outcome(wire.decode_datagram, data), wire.Datagram | str)


@pytest.mark.parametrize("seed", range(20))
def test_any_address_survives_a_round_trip(seed):
    rng = random.Random(seed)
    name = rng.randbytes(rng.randint(1, 255)).decode(errors="surrogateescape")
    for host in (name, IPv4Address(rng.randbytes(4)), IPv6Address(rng.randbytes(16))):
        address, data = Address(host, rng.randrange(65536)), rng.randbytes(9)
        assert wire.decode_request(wire.encode_request(1, address))[0].target == address
        assert wire.decode_answer(wire.encode_answer(0, address))[0].bound == address
        assert wire.decode_datagram(wire.encode_datagram(data, address)) == (data, address, 0)
        assert str(address).isprintable()


@pytest.mark.parametrize("address", [("", 1), ("é" * 128, 1), ("a", 65536), ("a", -1)])
def test_an_address_that_does_not_fit_is_refused(address):
    with pytest.raises(ValueError, match=r"1 to 255 bytes|not a port"):
        wire.encode_request(1, Address(*address))

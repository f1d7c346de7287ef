"""Finding credentials by name, and the text of an error page."""

import html
import json
import random
from urllib.parse import quote, urlencode

import pytest

from uiqa._driver import bodies
from uiqa._secrets import credentials

NAMES = ["password", "user[password]", "newPassword", "csrfmiddlewaretoken", "api_key", "X-Token"]
FORMATS = {
    "form": urlencode,
    "address": lambda fields: f"https://example.org/a?{urlencode(fields)}",
    "address in an address": lambda fields: "/in?next=" + quote(f"/a?{urlencode(fields)}", safe=""),
    "json": json.dumps,
    "compact json": lambda fields: json.dumps({"a": [fields]}, separators=",:"),
    "json in json": lambda fields: json.dumps({"variables": json.dumps(fields)}),
    "json in html": lambda fields: f'<p data-props="{html.escape(json.dumps(fields))}">',
    "script": lambda fields: f"<script>start({fields!r})</script>",
    "inputs": lambda fields: "".join(
        f'<input value="{html.escape(value)}" name="{name}">' for name, value in fields.items()
    ),
    "multipart": lambda fields: "".join(
        f'--b\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{value}\r\n'
        for name, value in fields.items()
    ),
}


@pytest.fixture(scope="module", autouse=True)
def browser_is_installed():
    """These need none."""


@pytest.mark.parametrize("form", FORMATS)
def test_a_credential_is_masked_however_it_is_written_and_wherever_it_is_cut(form):
    it = random.Random(form)
    for _ in range(200):
        secret = "".join(it.choices("§§§QQQ &=\"'\\<>:,;%+/\n", k=it.randrange(1, 12))) + "Q"
        text = FORMATS[form]({"first": "shown", it.choice(NAMES): secret, "last": "shown"})
        masked = credentials.mask(text)
        assert "Q" not in masked, text
        assert masked.count("shown") == 2, text
        if form != "inputs":  # There the name comes after the value.
            assert "Q" not in credentials.mask(text[: it.randrange(len(text))]), text


@pytest.mark.parametrize(
    "text",
    [
        '<meta name="csrf-token" content="hush">',
        "<Password>hush</Password>",
        "postgres://al:hush@db/main",
        "sent Bearer hush-hush",
        "eyJhbGciOiJI.hush.hush",
        '{"tokens": ["hush"], "fields": [{"name": "pin", "value": "hush"}]}',
        "{password: 'hush'}",
        "sent {user: al, password: hush, hush hush, n: 1} {apiKey: hush}",
        "Authorization: Basic hush==",
        "/callback?code=hush-hush-hush-hush&state=1",
    ],
)
def test_other_shapes_are_masked(text):
    assert "hush" not in credentials.mask(text)


def test_other_text_stays_as_it_is():
    for text in '{"author":"Al","max_tokens":5}', "Unexpected token '<'", "/?passenger=1&code=404":
        assert credentials.mask(text) == text


def test_a_logged_object_keeps_its_other_fields():
    logged = "{user: al, token: %s, hasPassword: true, n: 1} password: too short"
    assert credentials.mask(logged % "a, b") == logged % "***"


def test_any_markup_has_a_gist_and_can_be_masked():
    it = random.Random(0)
    pieces = ["<", ">", "<![", "<!--", "</", "title", "h1", "script", "&#", "token", "=", '"', "["]
    for _ in range(2000):
        text = "".join(it.choices(pieces, k=it.randrange(15)))
        assert "first" in bodies.gist(f"<h1>first</h1>{text}")
        assert credentials.mask(f"first {text}").startswith("first ")

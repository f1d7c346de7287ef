import json
import string
import time
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devstack._cli.running.masking import Masks


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("on postgresql://app:pw@db:5432/x", "on postgresql://app:***@db:5432/x"),
        ("redis://:p@ss@[::1]:6379", "redis://:***@[::1]:6379"),
        ("amqp://app:Ab/c+9==@mq/x", "amqp://app:***@mq/x"),
        ("host=db password=pw user=app", "host=db password=*** user=app"),
        ("password='two words' user=app", "password='***' user=app"),
        ("GET /?access_token=abc&page=2", "GET /?access_token=***&page=2"),
        ('{"db_password": "a\\"b", "n": 1}', '{"db_password": "***", "n": 1}'),
        ("{'SECRET_KEY': 'abc'}", "{'SECRET_KEY': '***'}"),
        ("Password: pw", "Password: ***"),
        ("$ redis-server --requirepass pw --port 1", "$ redis-server --requirepass *** --port 1"),
    ],
)
def test_what_stands_in_a_passwords_place_is_masked(line, shown):
    assert Masks().apply(line) == shown


@pytest.mark.parametrize(
    "line",
    [
        "http://localhost:8000/users/me@example.test",
        "http://[::1]:80/users/me@example.test",
        '{"url":"http://localhost:80","mail":"me@example.test"}',
        'FATAL: password authentication failed for user "postgres"',
        "SyntaxError: Unexpected token: }",
        "$ psql --no-password --list",
        "debug is true in /srv/shop",
    ],
)
def test_what_only_looks_like_one_is_left_alone(line):
    masks = Masks()
    masks.learn({"POSTGRES_PASSWORD": "postgres", "USE_TOKEN": "true", "PWD": "/srv/shop"})
    assert masks.apply(line) == line


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(string.digits + string.punctuation + "é", min_size=6).filter(lambda s: s.strip("*")))
def test_a_secret_that_a_program_was_given_is_masked_wherever_it_stands(secret):
    for env, argv in (
        ({"SMTP_PASS": secret}, []),
        ({"DATABASE_URL": f"postgresql://app:{quote(secret, safe='')}@db/x"}, []),
        ({}, ["redis-server", "--requirepass", secret]),
    ):
        masks = Masks()
        masks.learn(env, argv)
        assert masks.apply(f"it is {secret} now") == "it is *** now"


@pytest.mark.parametrize("piece", ["://a:", "://", "password='\\'", "--a", 'token":"\\'])
def test_a_huge_line_does_not_take_for_ever(piece):
    began = time.process_time()
    Masks().apply(piece * 50_000)
    assert time.process_time() - began < 10


PIECES = ['"', "'", "\\", " ", "password=", "password: ", "token=", "://a:b@", "é", "\n", "{"]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_a_line_of_json_stays_valid_and_is_masked_inside_its_strings(text):
    inner = json.dumps({"password": "hunter2"})
    line = json.dumps({"message": text, "more": [inner, 'password="hunter2"'], "n": 1})
    shown = Masks().apply(line)
    assert json.loads(shown)["n"] == 1
    assert "hunter2" not in shown

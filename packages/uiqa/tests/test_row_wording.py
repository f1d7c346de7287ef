import datetime
import decimal
import uuid

import pytest

from uiqa._rows.changes import Change, Remark, Row
from uiqa._rows.wording import Wording
from uiqa._secrets.secrets import Secrets


@pytest.fixture(scope="module", autouse=True)
def browser_is_installed():
    """These need none."""


def notes(*changes, mask=(), secret=""):
    (secrets := Secrets()).add(secret, everywhere=True)
    return Wording(mask, secrets).notes([("", change) for change in changes])


def added(table="t", /, **values):
    return Change(table, "added", 1, [Row({}, None, values)])


def changed(before, after):
    return Change("t", "changed", 1, [Row({"id": 1}, {"id": 1, **before}, {"id": 1, **after})])


def test_each_verb_has_its_wording():
    rows = [Row({"id": number}, {"text": "a", "id": number}, None) for number in (1, 2)]
    assert notes(
        added("notes", id=1, text="oat milk"),
        changed({"text": "a", "done": 0}, {"text": "a", "done": None}),
        Change("t", "removed", 1200, rows),
        Change("t", "replaced", 0, []),
        Remark("t", "its columns changed"),
    ) == [
        "notes: added id=1 text='oat milk'",
        "t: changed id=1 done=0 -> NULL",
        "t: removed 1,200 rows, among them:\nid=1 text='a'\nid=2 text='a'",
        "t: replaced, and now has 0 rows",
        "t: its columns changed",
    ]


def test_the_values_of_a_server_are_plain_text():
    day, price = datetime.date(2020, 1, 2), decimal.Decimal("1.50")
    assert notes(added(a=day, b=price, c=uuid.UUID(int=0), d={"k": [day]}, e=b"xy", f=True)) == [
        "t: added a=2020-01-02 b=1.50 c=00000000-0000-0000-0000-000000000000 "
        'd={"k": ["2020-01-02"]} e=<2 bytes> f=True'
    ]


def test_long_values_are_cut_to_where_they_differ():
    [note] = notes(changed({"a": "x" * 500 + "old" + "y" * 500}, {"a": "x" * 500 + "new"}))
    assert note == f"t: changed id=1 a='…{'x' * 12}old{'y' * 33}…' -> '…{'x' * 12}new'"


def test_many_columns_and_many_tables_are_counted():
    [note] = notes(added(empty=None, **{f"c{number}": number for number in range(8)}))
    assert note.endswith("c7=7 and 1 more column")
    many = notes(*(added(f"t{number}", a=1) for number in range(11)))
    assert (len(many), many[-1]) == (10, "t9: added 1 row; t10: added 1 row")


@pytest.mark.parametrize(
    "change",
    [
        added(password_hash="hush"),
        added(apiKey="hush"),
        added(settings={"smtp": {"password": "hush"}}),
        added(settings='{"access_token": "hush"}'),
        added(link="https://example.org/reset?token=hush"),
        added(key="stripe_secret", value="hush"),
        added("django_session", session_key="hush", session_data="hush"),
        added("sessions", id="hush", payload="hush"),
        added("authtoken_token", key="hush"),
        added("people", ssn="hush"),
        added(note="x" * 44 + "hush, a known secret"),
        changed({"token": "hush"}, {"token": "hush2"}),
    ],
)
def test_credentials_are_masked(change):
    [note] = notes(change, mask=["people.SSN"], secret="hush, a known secret")
    assert "hush" not in note


def test_what_only_resembles_a_credential_is_shown():
    values = {"id": 3, "author": "Al", "max_tokens": 5, "token_type": "a", "password": None}
    assert notes(added("sessions", **values)) == [
        "sessions: added id=3 author='Al' max_tokens=5 token_type='a' password=NULL"
    ]

import html
import json
import random
import re

import pytest

from uiqa import Components, assert_accessible
from uiqa._audit import tree
from uiqa._audit.audit import audit

DELETE = "<button>Delete</button>"
SLOTS = """<div><template shadowrootmode=open><section aria-label=A><slot name=a></slot></section>
<slot></slot></template><button id=bad1>Go</button><button slot=a>Go</button></div>
<button id=bad2>Go</button>"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    with Components(tmp_path_factory.mktemp("empty")) as components:
        yield components.page.context.new_page()


def flagged(page, content):
    page.set_content(content)
    found = [element for finding in audit(page).findings for element in finding.elements]
    return sorted(element.locator.get_attribute("id") for element in found)


def test_controls_with_no_name_are_found_and_hidden_ones_are_not(page):
    content = f"""<button id=a></button><input id=b><a id=c href=/><img src="data:,"></a>
    <select id=d><option></select><iframe srcdoc="<input id=e type=checkbox>"></iframe>
    <button hidden></button><button aria-hidden=true></button><label>Name <input></label>
    <button><img alt=Save src="data:,"></button><a href=/x><h2>Title</h2></a>
    <button>{"long " * 300}</button>"""
    assert flagged(page, content) == list("abcde")


@pytest.mark.parametrize(
    "content",
    [
        f"<table><tr><td>A<td>{DELETE}<tr><td>B<td>{DELETE}</table>",
        f"<ul><li>A {DELETE}<li><b>B</b> {DELETE}</ul>",
        f"<section aria-label=A>{DELETE}</section><section aria-label=B>{DELETE}</section>",
        f"<header>{DELETE}</header><main>{DELETE}</main><a href=/>Delete</a>",
        f"<button data-testid=a>Delete</button><div data-testid=b>{DELETE}</div>",
        "<a href=/docs>Docs</a> <a href=/docs>Docs</a>",
    ],
    ids=["rows", "items", "regions", "landmarks", "test-ids", "one-target"],
)
def test_namesakes_that_a_locator_can_tell_apart_pass(page, content):
    assert flagged(page, content) == []


@pytest.mark.parametrize(
    "content",
    [
        "<button id=bad1>Go</button><button id=bad2>Go</button><button>Go on</button>",
        "<ul><li>A <input id=bad1 title=N><li>B <input title=N><li>A <input id=bad2 title=N></ul>",
        "<a id=bad1 href=/a>More</a> <a id=bad2 href=/b>More</a>",
        "<button id=bad1 data-testid=x>Go</button><button id=bad2 data-testid=x>Go</button>",
        "<p data-testid=x><button id=bad1>Go</button><button id=bad2>Go</button></p>",
        SLOTS,
    ],
    ids=["siblings", "equal-items", "two-targets", "equal-test-ids", "one-ancestor", "slots"],
)
def test_namesakes_that_only_their_position_tells_apart_are_found(page, content):
    assert flagged(page, content) == ["bad1", "bad2"]


def test_a_locator_limits_the_check_to_its_element_and_what_is_inside(page):
    page.set_content(f"{DELETE}<form>{DELETE}</form><input>")
    assert_accessible(page.locator("form"))
    with pytest.raises(AssertionError, match="textbox with no name"):
        assert_accessible(page.locator("input"))


def test_a_check_that_saw_no_control_fails(page):
    page.set_content("<p>Loading")
    with pytest.raises(AssertionError, match="no controls to check"):
        assert_accessible(page)


def test_any_name_is_read_back_from_the_snapshot(page):
    rng = random.Random(1)
    pieces = [*"\"'\\/:#-[]{}&*!|>%@`,? é😀", "true", "1", ": ", " #", "[level=1]"]
    names = ["/x/", "/", "/a [b]/"]
    names += ["".join(rng.choices(pieces, k=rng.randint(1, 6))) for _ in range(400)]
    names = [" ".join(name.split()) for name in names]
    page.set_content(
        "".join(f"<li>{html.escape(n)}\x80<button>{html.escape(n)}</button>" for n in names)
    )
    assert [control.name for control in tree.controls(page.aria_snapshot())] == names


def test_the_command_gives_refs_that_work_and_a_pass_is_promoted(project):
    project.write(
        "index.html", f"<form>{DELETE}</form><input><button>Go</button><button>Go</button>"
    )
    project.run("up", "--", "python", "-m", "http.server", "-b", "127.0.0.1", "{port}")
    before = project.run("snapshot").stdout
    delete, box = (re.search(rf"{x} \[ref=(\w+)", before)[1] for x in ('"Delete"', "textbox"))
    answer = json.loads(project.run("--json", "audit", status=1).stdout)
    unnamed, shared = answer["findings"]
    assert (answer["ok"], answer["controls"]) == (False, 4)
    assert unnamed["elements"] == [{"ref": box, "locator": 'get_by_role("textbox")'}]
    assert (shared["problem"], shared["name"], len(shared["elements"])) == ("shared", "Go", 2)
    assert f"[ref={box}]" in project.run("audit", box, status=1).stderr
    project.run("batch", f"audit {delete}", f"fill {box} x", "audit form")
    spec = project.run("promote", "test_page.py").stdout
    assert 'assert_accessible(uiqa_page.locator("form"))' in spec


def test_controls_in_a_shadow_host_with_no_box_are_checked_once_each(page):
    def host(inside, light=""):
        shadow = f"<template shadowrootmode=open>{inside}<slot></slot></template>"
        return f"<div style='display: contents'>{shadow}{light}</div>"

    content = [
        host(f"{host('<input id=a>')}<button id=b>Go</button><button id=c>Go</button>"),
        host("<input id=d>", light="<button>Slotted</button>"),
        f"<div hidden>{host('<input>')}</div><input id=e>",
    ]
    assert flagged(page, "".join(content)) == list("abcde")
    assert audit(page).controls == 6

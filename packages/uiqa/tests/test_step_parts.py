"""What the steps read and write, with no browser."""

import ast
import json
import random

import pytest

from uiqa import UiqaError
from uiqa._config import BrowserSettings, load
from uiqa._driver.search import search
from uiqa._engines.emulation import context_options
from uiqa._engines.network import Rule, url_pattern
from uiqa._promote import snippets
from uiqa._promote.source import tidy

PHONE = {"default_browser_type": "chromium", "is_mobile": True, "has_touch": True, "viewport": {}}
TREE = """- generic [ref=e1]:
  - navigation "Site" [ref=e2]:
    - generic [ref=e3]:
      - link "Say \\"hi\\"" [ref=e4] [cursor=pointer]:
        - /url: /hi
  - generic [ref=e5]:
    - generic [ref=e6]: Ref  card
    - generic [ref=e7]:
      - button "Edit" [ref=e8]"""


@pytest.mark.parametrize(
    ("pattern", "url", "matches"),
    [
        ("/api/*", "http://h:1/api/a/b?c=d", True),
        ("/api/notes", "http://h:1/api/notes?page=2", True),
        ("/api/notes", "http://h:1/api/notes/7", False),
        ("/api/*", "http://h:1/v2/api/a", False),
        ("**/api/*", "http://h:1/v2/api/a", True),
        ("*.png", "http://h:1/page?of=a.png", False),
        ("/a?page=*", "http://h:1/a?page=2", True),
        ("/a?page=2", "http://h:1/a", False),
        ("/é f", "http://h:1/%C3%A9%20f", True),
        ("http://h:1", "http://h:1/", True),
        ("http://h:2/*", "http://h:1/a", False),
    ],
)
def test_a_pattern_is_a_path_or_a_url_with_stars(pattern, url, matches):
    assert bool(url_pattern(pattern).search(url)) is matches


def test_all_but_a_star_in_a_pattern_is_text():
    chance = random.Random(1)
    for _ in range(300):
        path = "/" + "".join(chance.choices("ab.+()[]{}^$|\\/-", k=chance.randint(1, 8)))
        cut = chance.randint(1, len(path))
        assert url_pattern(path).search(f"http://h{path}")
        assert url_pattern(path[:cut] + "*").search(f"http://h{path}?q")
        assert not url_pattern(path).search(f"http://h{path[:cut]}X{path[cut + 1 :]}")


@pytest.mark.parametrize(
    "options",
    [
        {"pattern": "api/notes", "status": 500},
        {"status": 302},
        {"status": 500, "abort": True},
        {"status": 204, "body": "text"},
        {"body": "", "content_type": "text/html\r\nSet-Cookie: a=b"},
        {"abort": True, "times": 0},
    ],
)
def test_a_route_that_makes_no_sense_is_refused(options):
    with pytest.raises(UiqaError):
        Rule(**{"pattern": "/a", **options})


def test_a_match_comes_with_its_landmarks_and_without_wrappers():
    assert search(TREE, 'SAY "hi"', 9).lines == [
        '- navigation "Site" [ref=e2]:',
        '  - link "Say \\"hi\\"" [ref=e4] [cursor=pointer]:',
    ]
    assert search(TREE, "edit", 9).lines[-2:] == [
        "  - generic [ref=e6]: Ref  card",
        '  - button "Edit" [ref=e8]',
    ]


def test_a_search_skips_refs_and_counts_what_it_leaves_out():
    assert search(TREE, "ref", 9).matches == search(TREE, "ref card", 9).matches == 1
    assert search(TREE, "hi", 1)[1:] == (2, 1)


def test_any_text_is_found_in_a_long_line_which_keeps_its_ref():
    chance = random.Random(2)
    for _ in range(200):
        text = "q" + "".join(chance.choices("aé\"\\'.*[(", k=chance.randint(1, 6)))
        name = json.dumps("x" * chance.randint(0, 900) + text + "y" * 900, ensure_ascii=False)
        [line] = search(f"- button {name} [ref=e1]", text, 9).lines
        assert "q" in line
        assert line.endswith("[ref=e1]")
        assert len(line) < 500


def test_code_means_the_same_in_a_spec_and_holds_no_secret():
    forms = [
        "{!r}",
        "{!r}.upper()",
        "{!r} * 2",
        "'a' {!r}",
        "f{!r}",
        "'''\n''' + {!r}",
        "b'a', {!r}",
    ]
    chance = random.Random(3)
    for _ in range(300):
        text = "".join(chance.choices(["s3cret", "http://app", "'", '"', "\\", "\n", "é"], k=3))
        code = f"value = {chance.choice(forms).format(text)}"
        snippet = snippets.parse(code)
        if "s3cret" in text:
            snippet = snippet.hiding({"s3cret": "PIN"}, {"s3cret"})
        written = tidy(snippet.for_spec(), {"http://app": "url"})
        assert "s3cret" not in written
        indented = "if True:\n" + "".join(f"    {line}\n" for line in written.split("\n"))
        before, after = (
            {},
            {"url": "http://app", "os": type("os", (), {"environ": {"PIN": "s3cret"}})},
        )
        exec(code, before)
        exec(compile(ast.parse(indented), "spec", "exec"), after)
        assert after["value"] == before["value"]


@pytest.mark.parametrize(
    ("settings", "engine", "message"),
    [
        ({"device": "pixel7"}, "chromium", "browser.device: .* Did you mean 'Pixel 7'"),
        ({"device": "Pixel 7"}, "firefox", "Firefox cannot act as a phone"),
        ({"timezone": "Berlin"}, "chromium", "browser.timezone: .*'Europe/Berlin'"),
        ({"permissions": ["camra"]}, "chromium", "browser.permissions: .*'camera'"),
    ],
)
def test_a_name_that_the_browser_lacks_is_refused_with_near_ones(settings, engine, message):
    with pytest.raises(UiqaError, match=message):
        context_options(BrowserSettings(**settings), engine, {"Pixel 7": PHONE})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('locale = "de_DE.UTF-8"', "such as 'de-DE'"),
        ('color_scheme = "drak"', '"light" or "dark"'),
        ('colour_scheme = "dark"', "Did you mean color_scheme"),
        ("geolocation = [91, 0]", "browser.geolocation"),
    ],
)
def test_a_bad_setting_is_refused_as_the_file_is_read(tmp_path, line, message):
    (tmp_path / "uiqa.toml").write_text(f"[browser]\n{line}")
    with pytest.raises(UiqaError, match=message):
        load(None, tmp_path)


def test_a_check_in_a_function_counts_only_if_the_code_uses_that_function():
    defined = "def check():\n    assert page.title()\n"
    assert not snippets.parse(defined).asserts
    assert snippets.parse(f"{defined}check()").asserts

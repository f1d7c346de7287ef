"""A check passes only if the page is so. The shell and a spec both call `App.expect`."""

import random
import re
import sys

import pytest

import uiqa
from uiqa._checks import selectors, slips

PASSES, FAILS = True, False
HIDDEN, PART = {"hidden": True}, {"part": True}


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def running(request, tmp_path_factory, program):
    folder = tmp_path_factory.mktemp("site")
    (folder / "index.html").write_text("")
    (folder / "uiqa.toml").write_text("[browser]\ntimeout = 20\nloopback_only = true")
    serve = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "{port}"]
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "firefox":
            patch.setenv("UIQA_BROWSER", program("firefox-esr", "firefox"))
        with uiqa.start(serve, config=folder / "uiqa.toml") as app:
            app.goto("/")
            yield app, folder


@pytest.fixture
def show(running, request):
    """Open a page with this body. OTHER in it stands for the address of another origin."""
    app, folder = running

    def show(html, name=None):
        html = html.replace("OTHER", app.url.replace("127.0.0.1", "localhost"))
        file = folder / (name or f"{request.node.originalname}.html")
        file.write_text(f"<!doctype html><meta charset=utf-8>{html}", "utf-8")
        if name is None:
            app.goto(f"/{file.name}")
        return app

    return show


def wrong_verdicts(app, cases):
    wrong = []
    for expected, target, *options in cases:
        try:
            app.expect(target, **dict(*options), timeout=20 if expected else 0)
            verdict = PASSES
        except AssertionError:
            verdict = FAILS
        if verdict != expected:
            wrong.append((target, *options))
    return wrong


def test_text_is_matched_as_whole_words_and_numbers(show):
    app = show(
        "<p id=n>131 tracks</p><p>1,031 albums</p><p>2.5 hours</p><p>-7 degrees</p>"
        "<p>1<b>42 plays</b></p><p id=u>Unsaved changes</p><p>You can't undo</p>"
        "<p>1&#8239;250 songs</p><p>Total: $9.99.</p><p>保存しました</p><p>Cafe\u0301s</p>"
        "<table><tr><td>5<td>64 items<td><button>Edit</button></table>"
        "<p>Inbox<span style='margin-left:6px'>3</span></p><p>Two\n  <i>li</i>nes</p><p>a+b (c)</p>"
    )
    cases = [
        (FAILS, "text=31 tracks"),
        (FAILS, "text=131 track"),
        (FAILS, "text=031 albums"),
        (FAILS, "text=5 hours"),
        (FAILS, "text=7 degrees"),
        (FAILS, "text=42 plays"),
        (FAILS, "text=saved changes"),
        (FAILS, "text=You can"),
        (FAILS, "text=250 songs"),
        (FAILS, "text=$9"),
        (FAILS, "text=Café"),
        (FAILS, "text=564 items"),
        (FAILS, "#n", {"text": "31 tracks"}),
        (FAILS, "#u", {"text": "saved"}),
        (FAILS, "#n >> text=31 tracks"),
        (FAILS, "text=31 tracks >> nth=0"),
        (FAILS, 'p:has-text("31 tracks")'),
        (FAILS, ":text('31 tracks')"),
        (FAILS, "text=31 tracks", {"count": 1}),
        (PASSES, "text=31 tracks", HIDDEN),
        (PASSES, "text=31 tracks", PART),
        (PASSES, "#n", {"text": "31 track", **PART}),
        (PASSES, "text=/31 track/"),
        (PASSES, "text=131 TRACKS", {"count": 1}),
        (PASSES, 'text="131 tracks"'),
        (PASSES, "text=142 plays"),
        (PASSES, "text=$9.99"),
        (PASSES, "text=保存"),
        (PASSES, "text=Cafés"),
        (PASSES, "text=64 items"),
        (PASSES, 'tr:has-text("64 items") >> text=Edit', {"enabled": True}),
        (PASSES, "text=Inbox 3"),
        (PASSES, "text=Two lines"),
        (PASSES, "text=a+b (c)"),
        (PASSES, "text=You can't"),
    ]
    assert wrong_verdicts(app, cases) == []
    with pytest.raises(AssertionError, match="--part"):
        app.expect("text=31 tracks", timeout=0)


UNSEEN = {
    "undisplayed": "<p style='display:none'>{}</p>",
    "invisible": "<p style='visibility:hidden'>{}</p>",
    "transparent": "<div style='opacity:0'><p>{}</p></div>",
    "collapsed": "<div style='height:0;overflow:hidden'><p>{}</p></div>",
    "spoken": "<p style='position:absolute;width:1px;height:1px;overflow:hidden'>{}</p>",
    "clipped": "<p style='position:absolute;clip:rect(0,0,0,0)'>{}</p>",
    "banished": "<p style='position:absolute;left:-9999px'>{}</p>",
    "drawer": "<p style='position:fixed;left:100%;top:0'>{}</p>",
    "folded": "<details><summary>More</summary>{}</details>",
    "slid": "<div style='overflow:auto'><p style='margin:0;translate:0 -100%'>{}</p></div>",
    "spun": "<style>@keyframes s{{to{{rotate:1turn}}}}</style>"
    "<p style='opacity:0;animation:s 1s infinite'>{}</p>",
    "inkless": "<p style='color:transparent'>{}</p>",
    "wiped": "<p style='clip-path:inset(0 100% 0 0)'>{}</p>",
    "contained": "<div style='contain:paint;height:0'>{}</div>",
    "flipped": "<p style='transform:rotateY(180deg);backface-visibility:hidden'>{}</p>",
    "defined": "<svg height=20><defs><text y=15>{}</text></defs></svg>",
    "tiny": "<p style='font-size:0'>{}</p>",
    "unchosen": "<select><option>First<option>{}</select>",
    "framed": "<iframe style='visibility:hidden' srcdoc='<p>{}</p>'></iframe>",
}
SEEN = {
    "scrolled": "<div style='height:20px;overflow:auto'><p style='margin-top:900px'>{}</p></div>",
    "nested": "<div style='height:20px;overflow:hidden'><div style='height:20px;overflow:auto'>"
    "<p style='margin-top:900px'>{}</p></div></div>",
    "escaped": "<div style='height:0;overflow:hidden'><p style='position:fixed;top:0'>{}</p></div>",
    "revealed": "<div style='visibility:hidden'><p style='visibility:visible'>{}</p></div>",
    "boxless": "<div style='display:contents'>{}</div>",
    "shadowed": "<div><template shadowrootmode=open><b><slot></slot></b></template>{}</div>",
    "chosen": "<select><option>{}</select>",
    "submitted": "<input type=submit value={}>",
    "inner": "<iframe srcdoc='<p>{}</p>'></iframe>",
    "styled": "<style>#s::after{{content:'{}'}}</style><p id=s></p>",
    "gradient": "<p style='background:red;background-clip:text;color:transparent'>{}</p>",
    "chatted": "<div style='height:20px;overflow:auto;display:flex;flex-flow:column-reverse'>"
    "<p style='flex:0 0 900px'></p><p>{}</p></div>",
    "distant": "<p style='margin-top:3000px'>{}</p>",
    "deferred": "<div style='content-visibility:auto;overflow:hidden'>{}</div>",
}


def test_only_what_a_person_can_see_counts_as_shown(show):
    parts = (f"<div id={w}>Before {html.format(w)}</div>" for w, html in (UNSEEN | SEEN).items())
    app = show("".join(parts))
    cases = [
        case
        for word in UNSEEN | SEEN
        for case in [
            (word in SEEN, f"text={word}"),
            (word in UNSEEN, f"text={word}", HIDDEN),
            (word in SEEN, f"#{word}", {"text": word}),
        ]
    ]
    assert wrong_verdicts(app, cases) == []


def test_an_element_is_judged_by_what_shows_of_it(show):
    app = show(
        "<p id=done hidden>Saved</p><p id=status><span hidden>Not </span>sent</p>"
        "<div id=modal><p style='position:fixed;top:50px'>Sure?</p></div>"
        "<label><input type=checkbox id=agree checked style='opacity:0'>Agree</label>"
        "<input type=hidden id=token value=7><textarea id=note></textarea>"
        "<p class=row hidden>One</p><p class=row>Two</p><hr>"
    )
    app.page.fill("#note", "Draft")
    cases = [
        (FAILS, "#done", {"text": "Saved"}),
        (FAILS, "text=Not sent"),
        (FAILS, "text=/Not sent/"),
        (FAILS, '#status:has-text("Not")'),
        (FAILS, "#modal", HIDDEN),
        (FAILS, "#agree", HIDDEN),
        (FAILS, "text=Draft"),
        (FAILS, "p", {"text": "sent"}),
        (FAILS, "text=Saved", {"count": 0}),
        (PASSES, "hr"),
        (PASSES, "#agree", {"checked": True}),
        (PASSES, "#token", {"value": "7"}),
        (PASSES, "#note", {"text": "Draft", "focused": True}),
        (PASSES, ".row", {"text": "Two", "count": 2}),
    ]
    assert wrong_verdicts(app, cases) == []


def test_checks_look_into_frames_of_any_origin(show):
    show("<h1>Pay</h1><p class=error>Card declined</p><iframe srcdoc=Deep></iframe>", "pay.html")
    show("<p id=ghost>Ghost</p>", "ghost.html")
    app = show(
        "<h1>Shop</h1><div id=checkout><iframe src=OTHER/pay.html></iframe></div><p id=out>Out</p>"
        "<iframe id=faded style='opacity:0' src=OTHER/ghost.html></iframe>"
        "<p style='height:30000px'></p><iframe loading=lazy hidden src=OTHER/pay.html?2></iframe>"
    )
    app.expect("text=Deep")
    cases = [
        (FAILS, "text=Card declined", HIDDEN),
        (FAILS, "text=Deep", HIDDEN),
        (FAILS, ".error", HIDDEN),
        (FAILS, ".error", {"count": 0}),
        (FAILS, "#checkout >> text=Card declined", HIDDEN),
        (FAILS, "#out >> text=Card declined"),
        (FAILS, "text=Ghost"),
        (FAILS, "#faded >> internal:control=enter-frame >> #ghost"),
        (FAILS, app.page.frame_locator("#faded").locator("#ghost")),
        (PASSES, ".error", {"text": "Card declined"}),
        (PASSES, "#checkout", {"text": "Card declined"}),
        (PASSES, "#checkout iframe >> internal:control=enter-frame >> text=Card declined"),
        (PASSES, "h1", {"text": "Shop"}),
    ]
    assert wrong_verdicts(app, cases) == []


CLOSED = """<div id=box><b>Folded</b></div><p id=out>Out</p>
<x-sent><template shadowrootmode=closed>Hydrated</template></x-sent><script>
  box.attachShadow({ mode: "closed" }).innerHTML = `
    <p class=error>Card declined <i id=spinner>...</i>
    <p><button disabled>Retry</button><p hidden class=old>Expired<p style=opacity:0><slot></slot>`;
  customElements.define("x-sent", class extends HTMLElement { internals = this.attachInternals() });
</script>"""


def test_checks_look_into_closed_shadow_roots_and_leave_them_closed(show):
    show(CLOSED, "closed.html")
    app = show(CLOSED)
    cases = [
        (FAILS, "text=Card declined", HIDDEN),
        (FAILS, "text=Hydrated", HIDDEN),
        (FAILS, "#spinner", {"count": 0}),
        (FAILS, "#spiner", HIDDEN),
        (FAILS, "#box .error", HIDDEN),
        (FAILS, "text=Card declined >> #spinner", HIDDEN),
        (FAILS, "#out >> .error"),
        (FAILS, "text=Expired"),
        (FAILS, "text=Folded"),
        (PASSES, "#box", {"text": "Card declined"}),
        (PASSES, ".old", {"count": 1, **HIDDEN}),
        (PASSES, "role=button[name=Retry]", {"disabled": True}),
    ]
    assert wrong_verdicts(app, cases) == []
    assert app.page.evaluate("box.shadowRoot") is None

    show("<div id=pay>Pay <iframe src=OTHER/closed.html></iframe></div>", "holder.html")
    app.goto("/holder.html")
    inside = "iframe >> internal:control=enter-frame >> .error"
    cases = [(PASSES, each) for each in (".error", inside, f'#pay:has-text("Pay") >> {inside}')]
    assert wrong_verdicts(app, cases) == []


def test_text_anywhere_in_a_selector_is_read_as_it_shows(show):
    app = show(
        "<ul><li>Buy milk<button>Delete</button><li>Buy milkshake<button disabled>Delete</button>"
        "</ul><div class=e>Upload failed<br>Try again</div><div class=r>1<b>31 tracks</b></div>"
        "<button disabled>Save<svg><title>icon</title></svg></button>"
        "<x-button disabled>X</x-button>"
        "<p id=up style=text-transform:uppercase>sent</p><p>-$5 or &ndash;6 degrees</p>"
        "<p style=display:flex><span>$</span><span>19</span><span>.99</span></p>"
        "<p style=display:flex><mark>Sea</mark>rch result</p>"
        "<div style=line-height:.8><div>Tight</div><div>lines</div></div>"
    )
    cases = [
        (FAILS, 'li:has-text("Buy milk")', HIDDEN),
        (FAILS, 'li:text("Buy milk")', {"count": 0}),
        (FAILS, '.e:has-text("Upload failed")', HIDDEN),
        (FAILS, '.r:has-text("31 tracks")'),
        (FAILS, 'ul:text("Buy milk")'),
        (FAILS, "x-button", {"enabled": True}),
        (FAILS, "text=$5"),
        (FAILS, "text=6 degrees"),
        (FAILS, "text=$19"),
        (PASSES, "text=Buy milk >> button", {"count": 1, "enabled": True}),
        (PASSES, 'ul > :has-text("Buy milk").x, b', {"count": 1, **PART}),
        (PASSES, 'ul > :has-text("Buy milk") + li button', {"disabled": True}),
        (PASSES, "text=Buy >> button >> nth=-1", {"disabled": True, "count": 1}),
        (PASSES, "text=Save", {"disabled": True}),
        (PASSES, "#up", {"text": "SENT"}),
        (PASSES, "#up", {"text": "sent"}),
        (PASSES, "text=$19.99"),
        (PASSES, "text=Search result"),
        (PASSES, "text=Tight lines"),
    ]
    assert wrong_verdicts(app, cases) == []
    with pytest.raises(uiqa.UiqaError, match="Write a chain with >>"):
        app.expect('ul:has(:text("milk"))')


def test_a_forms_fields_may_have_the_names_of_its_properties(show):
    names = "matches", "childNodes", "parentElement", "getAnimations"
    show(f"<form>{''.join(f'<input name={name}>' for name in names)}Hi</form>").expect("text=Hi")


def test_absence_waits_for_a_frame_that_scrolling_would_load(show):
    show("<p>Card declined</p>", "late.html")
    app = show(
        "<iframe id=e></iframe><p style=height:20000px></p><iframe loading=lazy src=late.html>"
        "</iframe><script>onload = () => e.contentDocument.write('<p>Never closed')</script>"
    )
    app.expect("text=Card declined")
    app.expect(".error", hidden=True, timeout=600)


def test_a_selector_that_is_one_slip_from_the_page_fails_and_names_it(show):
    show("<p id=receipt>Paid</p>", "inner.html")
    app = show(
        "<div id=spinner class='busy-box' data-testid=loader>Loading tracks</div>"
        "<button>Cancel</button><iframe src=OTHER/inner.html></iframe>"
    )
    for typed, meant in [
        ("#spiner", "#spinner"),
        ("#spinenr", "#spinner"),
        ("#SPINNER", "#spinner"),
        (".spinner", "#spinner"),
        ("div.busy_box", "div.busy-box"),
        ("[data-testid=loadr]", "[data-testid=loader]"),
        ("[data-tetsid=loader]", "[data-testid=loader]"),
        ("text=Loadin tracks", "text=Loading tracks"),
        ("text=Loadingtracks", "text=Loading tracks"),
        ('role=button[name="Cancell"]', 'role=button[name="Cancel"]'),
        ("#reciept", "#receipt"),
    ]:
        for check in HIDDEN, {"count": 0}:
            with pytest.raises(AssertionError, match=f"the page has {re.escape(meant)}\\."):
                app.expect(typed, **check)
        app.expect(typed, hidden=True, as_typed=True)


def test_what_has_gone_or_never_came_is_still_absent(show):
    app = show(
        "<ul class=todos><li class=todo id=row-1>Milk</ul><p id=row-2>Row 2</p>"
        "<button onclick=\"document.querySelector('li').remove()\">Save</button>"
    )
    app.page.click("button")
    absent = [".todo", "#row-1", "#row-3", "text=Row 3", "text=Saved", ".error", "role=alert", "ol"]
    assert wrong_verdicts(app, [(PASSES, each, {"count": 0}) for each in absent]) == []
    show("<ul class=todos></ul>", "empty.html").goto("/empty.html")
    app.expect(".todo", hidden=True)


def test_a_check_waits_across_a_navigation(show):
    show("<p>Arrived</p>", "next.html")
    app = show("<p id=wait>Wait</p><script>setTimeout(() => location = 'next.html', 300)</script>")
    app.expect("#wait", hidden=True)
    app.expect("text=Arrived")


def test_a_selector_that_the_browser_cannot_read_is_an_error(show):
    app = show("<p>Text</p>")
    for selector in "xpath=//[", "p:nonsense", "text=/(/", "text=":
        with pytest.raises(uiqa.UiqaError):
            app.expect(selector, hidden=True)


@pytest.mark.parametrize("selector", ["role=buton", "main >> role=textfield[name=A]"])
def test_a_role_that_does_not_exist_is_an_error(selector):
    with pytest.raises(uiqa.UiqaError, match=r"no role.*Did you mean role=(button|textbox)"):
        selectors.validate(selector)


def test_a_selector_is_split_where_playwright_splits_it():
    rng = random.Random(3)
    known = ["a > b", "[x='>>']", 'text="a >> \\" b"', "text=it's", "nth=0", "..", "a\\>\\>b", "é"]
    for _ in range(500):
        parts = rng.choices(known, k=rng.randint(1, 4))
        assert selectors.parts(rng.choice([">>", " >> "]).join(parts)) == parts


def test_a_slip_is_exactly_one_edit():
    def edits(word):
        cuts = [(word[:i], word[i:]) for i in range(len(word) + 1)]
        dropped = {a + b[1:] for a, b in cuts} | {a + b[1::-1] + b[2:] for a, b in cuts}
        return dropped | {a + c + b[n:] for a, b in cuts for c in "abc" for n in (0, 1)}

    rng = random.Random(5)
    for _ in range(3000):
        one, other = ("".join(rng.choices("abc", k=rng.randint(1, 5))) for _ in range(2))
        assert slips.is_slip(one, other) == (other in edits(one) - {one}), (one, other)

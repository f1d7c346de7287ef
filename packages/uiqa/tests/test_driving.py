import json
import re

import pytest

FORM = """<title>Form</title><h1>Shop</h1>
<nav><button onclick="out.textContent = 'home'">Home</button></nav>
<main><label>Name <input id="who" onkeydown="out.textContent = event.key"></label>
<select id="size" multiple><option value="s">Small<option value="l">Large</select>
<input type="checkbox" id="gift"><button disabled>Pay</button>
<button id="buy" onclick="out.textContent = 'bought'" ondblclick="out.textContent = 'twice'"
  oncontextmenu="out.textContent = 'menu'" onmouseover="out.textContent = 'over'">Buy</button>
<input type="file" id="file" multiple hidden
  onchange="out.textContent = [...files].map(f => f.name)">
<button id="pick" onclick="file.click()">Pick</button>
<button id="ask" onclick="out.textContent = prompt('Name?')">Ask</button>
<a href="/other.html" target="_blank">Other</a></main><p id="out">idle</p><p hidden>Secret</p>
<iframe srcdoc="<input id=inner><button onclick='parent.out.textContent = 1'>In</button>"></iframe>
"""
OVERLAY = "<div id=veil style='position:fixed;inset:0'>Loading</div>"
FRAME = "iframe >> internal:control=enter-frame >> "


@pytest.fixture(scope="module")
def running(new_project):
    with new_project() as project:
        project.write("index.html", FORM)
        project.write("other.html", "<title>Other</title>" + "<button>x</button>" * 30)
        project.write("uiqa.toml", "[browser]\ntimeout = 20")
        project.run("up", "--", "python", project.programs / "stage.py")
        yield project


@pytest.fixture
def app(running):
    running.run("goto", "/")
    return running


def value(app, expression):
    return app.json("eval", expression)["value"]


def ref(app, label):
    return re.search(rf"{label}.*?\[ref=(\w+)\]", app.run("snapshot").stdout)[1]


def add(app, html):
    app.run("eval", f"document.body.insertAdjacentHTML('beforeend', {json.dumps(html)})")


@pytest.mark.parametrize(
    ("step", "shown"),
    [
        (["click", "#buy"], "bought"),
        (["click", "#buy", "--double"], "twice"),
        (["click", "#buy", "--right"], "menu"),
        (["hover", "#buy"], "over"),
        (["press", "#who", "Enter"], "Enter"),
        (["upload", "#file", "index.html", "other.html"], "index.html,other.html"),
        (["upload", "#pick", "index.html"], "index.html"),
        (["click", FRAME + "button"], "1"),
    ],
)
def test_an_action_reaches_the_page(app, step, shown):
    answer = app.json(*step)
    assert (answer["ok"], answer["locator"][:8]) == (True, "locator(")
    assert value(app, "out.textContent") == shown


def test_fields_take_text_keys_and_options(app):
    assert app.json("fill", ref(app, "textbox"), "--", "-é x")["locator"].startswith("get_by_role")
    assert app.json("press", "Backspace")["ok"]
    assert app.json("select", "#size", "Small", "l")["ok"]
    assert value(app, "[who.value, size.selectedOptions.length]") == ["-é ", 2]


def test_a_mistake_exits_with_2_and_no_traceback(running):
    for step in [
        ["click", "div[["],
        ["click", "Buy"],
        ["fill", "#who"],
        ["fill", "#who", "-hh"],
        ["fill", "#who", "--env", "NOT_SET"],
        ["press", "Entr"],
        ["upload", "#file", "absent.txt"],
        ["viewport", "wide"],
        ["screenshot", "e5"],
        ["expect"],
        ["expect", "h1", "--text", " "],
        ["expect", "Error", "--hidden"],
        ["expect", "role=buton", "--hidden"],
        ["click", "role=buton"],
        ["expect", "h1", "--text", "Shop", "--hidden"],
        ["expect", "div[[", "--hidden"],
        ["expect", "div[[", "--count", "0"],
        ["expect", "p:nonsense", "--hidden"],
        ["expect", "xpath=//[", "--count", "0"],
        ["expect", "role=button[nmae=x]", "--hidden", "--timeout", "0.1"],
        ["expect", "nope=x", "--hidden"],
        ["expect", "text=/(/", "--hidden", "--timeout", "0.1"],
    ]:
        answer = running.json(*step, status=2)
        assert not answer["ok"]
        assert "Traceback" not in answer["error"]


def test_a_snapshot_is_bounded_and_says_how_to_see_more(app):
    answer = app.json("snapshot", "--limit", "3")
    assert len(answer["snapshot"].splitlines()) == 3
    assert f"{answer['omitted']} more lines" in app.run("snapshot", "--limit", "3").stdout
    assert "Buy" not in app.run("snapshot", "--depth", "1").stdout
    add(app, f"<p>{'long ' * 1000}</p>")
    assert max(map(len, app.run("snapshot").stdout.splitlines())) < 510


def test_refs_outside_a_scoped_snapshot_still_work(app):
    buy = ref(app, '"Buy"')
    assert "Buy" not in app.run("snapshot", "nav").stdout
    assert app.json("click", buy)["locator"] == 'get_by_role("button", name="Buy")'


def test_refs_survive_a_failed_expectation(app):
    buy = ref(app, '"Buy"')
    app.run("expect", "h1", "--text", "Bank", "--timeout", "0.1", status=1)
    app.run("click", buy)


def test_a_stale_ref_fails_at_once(app):
    buy = ref(app, '"Buy"')
    app.run("eval", "buy.replaceWith(buy.cloneNode(true))")
    assert "is stale" in app.run("click", buy, status=1, timeout=10).stderr
    assert value(app, "out.textContent") == "idle"


@pytest.mark.parametrize("look", [["snapshot", "nav"], ["snapshot"]])
def test_a_ref_never_names_an_element_of_the_next_document(app, look):
    buy = ref(app, '"Buy"')
    app.run(*look)
    app.run("goto", "/other.html")
    assert "is stale" in app.run("click", buy, status=1, timeout=10).stderr


@pytest.mark.parametrize("cover", [OVERLAY, "<dialog id=veil>Loading</dialog>"])
def test_a_covered_element_fails_at_once_and_is_left_alone(app, cover):
    add(app, cover)
    app.run("eval", "veil.showModal?.()")
    for step in [
        ["click", "#buy"],
        ["fill", "#who", "x"],
        ["upload", "#pick", "index.html"],
        ["fill", FRAME + "input", "x"],
    ]:
        assert re.search("covered by .*veil.*Loading", app.run(*step, status=1, timeout=10).stderr)
    assert value(app, "[out.textContent, who.value, frames[0].inner.value]") == ["idle", "", ""]


def test_a_dialog_and_then_its_backdrop_may_fade_out(app):
    add(app, OVERLAY)
    fade = "veil.animate({opacity: [1, 0]}, 400).finished"
    script = f"void {fade}.then(() => {fade}).then(() => veil.remove())"
    app.run("batch", f"eval '{script}'", "click #buy")


def test_a_document_that_may_run_no_script_can_be_used(app):
    frame = "<iframe id=mail sandbox=allow-same-origin srcdoc='<input>'></iframe>"
    add(app, f"<p style='height:2000px'></p>{frame}")
    app.run("fill", "#mail >> internal:control=enter-frame >> input", "a")
    app.run("batch", "goto /sandboxed", "click text=Mail", "expect text=Mail")


def test_sticky_headers_floating_labels_and_shadow_roots_are_no_cover(app):
    add(
        app,
        "<header style='position:fixed;top:0;height:200px;width:100%'>Top</header>"
        "<p style='height:2000px'></p><div style='position:relative'><input id=mail>"
        "<label for=mail style='position:absolute;inset:0'>Mail</label></div>"
        "<button id=far>Far</button><div id=host></div><p style='height:2000px'></p>"
        "<iframe id=low style='scale:.5' srcdoc='<p style=height:90px></p><input>'></iframe>",
    )
    app.run("eval", "host.attachShadow({mode: 'open'}).innerHTML = '<button><b>Deep</b></button>'")
    steps = ["eval far.scrollIntoView()", "click #far", "fill #mail a", "click text=Deep"]
    app.run("batch", *steps, "fill '#low >> internal:control=enter-frame >> input' a")


def test_a_dialog_is_dismissed_unless_an_answer_was_given(app):
    assert "uiqa dialog accept" in app.run("click", "#ask").stdout
    assert app.json("dialog", "accept", "Ada")["ok"]
    assert "prompt 'Name?' was accepted" in app.run("click", "#ask").stdout
    assert value(app, "out.textContent") == "Ada"
    assert "dismissed" in app.run("click", "#ask").stdout


def test_a_screenshot_has_the_size_of_the_viewport_or_element(app):
    def width(*options):
        file = app.folder / app.json("screenshot", *options)["file"]
        return int.from_bytes(file.read_bytes()[16:20])

    assert app.json("viewport", "390x844")["width"] == 390
    assert width() == 390
    assert width("buy.png", "--of", "#buy") < 100
    app.run("viewport", "1280x800")


def test_a_new_tab_can_be_entered_and_its_closing_leads_back(app, until):
    buy = ref(app, '"Buy"')
    app.run("snapshot", "nav")
    app.run("click", "text=Other")
    assert [tab["current"] for tab in app.json("tab", "2")["tabs"]] == [False, True]
    app.run("expect", "--title", "Other", "--url", "/other.html")
    assert "is stale" in app.run("click", buy, status=1).stderr
    app.run("eval", "void setTimeout(close)")
    until(lambda: len(app.json("tab")["tabs"]) == 1)
    assert app.json("reload")["url"].endswith("/")


def test_eval_gives_json_for_any_value(app):
    script = "const o = {n: NaN, u: new URL('a:b'), d: new Date(0)}; o.o = o; Promise.resolve(o)"
    got = value(app, script)
    assert (got["n"], got["u"], got["o"], got["d"][:4]) == ("NaN", "a:b", "[circular]", "1970")
    assert app.run("eval", "() => document.title").stdout == '"Form"\n'


def test_eval_fails_if_it_throws_or_is_late(app):
    assert "TypeError" in app.run("eval", "null.x", status=1).stderr
    late = app.run("eval", "new Promise(() => {})", "--timeout", "0.1", status=1)
    assert "did not answer in 0.1 s" in late.stderr


def test_expectations_that_hold_pass(app):
    checks = ["text=Shop", "button", "h1 --text Sho --part", "#who --value ''", "h1 --count 1"]
    checks += ["h2 --count 0", "text=Secret --hidden", "#gift --unchecked", "text=Pay --disabled"]
    steps = [f"expect {check}" for check in checks]
    app.run("batch", *steps, "click #gift", "expect #gift --checked --enabled --focused")


def test_expectations_that_do_not_hold_exit_with_1(app):
    for check, reason in [
        ("text=Secret", "only what is hidden"),
        ("h2", "nothing matches it after 0.1 s"),
        ("p --hidden", "still visible"),
        ("h1 --count 0", "1 element matches"),
        ("h1 --text Bank", "Shop"),
        ("#absent --unchecked", "nothing matches"),
        ("--url /cart", "/cart"),
    ]:
        assert reason in app.json("expect", *check.split(), "--timeout", "0.1", status=1)["error"]


@pytest.mark.parametrize("check", ["--url / --text Shop", "--title Shop --hidden", "h1 --url /"])
def test_a_check_of_the_page_does_not_go_with_one_of_an_element(running, check):
    assert "or else --url or --title" in running.run("expect", *check.split(), status=2).stderr


def test_an_expectation_names_a_ref_by_what_it_has_become(app):
    heading = ref(app, "heading")
    app.run("eval", "setTimeout(() => document.querySelector('h1').textContent = 'Bank', 500)")
    assert 'name="Bank", exact=True' in app.run("expect", heading, "--text", "Bank").stdout


def test_a_ref_is_checked_as_a_selector_is(app):
    for label in '"Buy"', '"In"':
        app.run("expect", found := ref(app, label), "--enabled", "--text", label.strip('"'))
        app.run("expect", found, "--hidden", "--timeout", "0.1", status=1)


def test_a_cover_over_a_frame_of_another_origin_stops_typing_too(app):
    app.write("inner.html", "<p style=height:60px></p><input id=card>")
    other = app.json("status")["url"].replace("127.0.0.1", "localhost")
    header = "<header style='position:fixed;top:0;height:200px;width:100%'>Top</header>"
    gap = "<p style='height:2000px'></p>"
    add(
        app, f"{header}{gap}<iframe id=pay style=padding:30px src={other}/inner.html></iframe>{gap}"
    )
    card = "#pay >> internal:control=enter-frame >> #card"
    app.run("batch", "expect #card", "eval pay.scrollIntoView()", f"fill '{card}' 1")
    add(app, OVERLAY)
    for step in ["fill", card, "2"], ["press", card, "2"], ["click", card]:
        assert re.search("covered by .*veil", app.run(*step, status=1, timeout=10).stderr)
    app.run("expect", "#card", "--value", "1")


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_batch_reads_a_file_or_its_input_as_editors_save_them(running, ending):
    script = ending.join(["\ufeff# Start", "", "uiqa eval '\"a\u2028b\"'", "  eval 2 ", ""])
    (running.folder / "steps").write_bytes(script.encode())
    for answer in running.json("batch", "--file", "steps"), running.json("batch", input=script):
        assert [step["value"] for step in answer["steps"]] == ["a\u2028b", 2]


def test_a_batch_with_a_bad_last_line_runs_nothing(app):
    assert "line 2" in app.run("batch", "click #buy", "clik #buy", status=2).stderr
    assert value(app, "out.textContent") == "idle"


def test_a_batch_stops_at_its_first_failure(app):
    answer = app.json("batch", "eval 1", "eval null.x", "click #buy", status=1)
    assert ([step["ok"] for step in answer["steps"]], answer["skipped"]) == ([True, False], 1)
    assert value(app, "out.textContent") == "idle"


def test_a_value_from_the_environment_is_never_shown(app):
    app.run("fill", "#who", "--env", "KEY", env={"KEY": 'hunter2  "&é~\\'})
    outputs = [
        app.run("snapshot"),
        app.run("--json", "snapshot"),
        app.run("eval", "who.value"),
        app.run("eval", "fetch('/no?' + new URLSearchParams({k: who.value})).then(() => 1)"),
        app.run("eval", "console.error(encodeURIComponent(who.value))"),
        app.run("expect", "#who", "--value", "x", "--timeout", "0.1", status=1),
    ]
    for done in outputs:
        assert "$KEY" in done.stdout + done.stderr
        assert "hunter2" not in done.stdout + done.stderr


def test_words_that_name_no_tag_cannot_pass_as_absent(app):
    assert "use 'text=idle'" in app.run("expect", "idle", "--hidden", status=2).stderr
    app.run("expect", "a small", "--count", "0")
    app.run("batch", "expect 'svg path' --hidden", "expect css=idle --hidden")
    app.run("expect", "buy it", "--count", "0", status=2)


def test_a_secret_is_hidden_in_ascii_json_and_no_file_keeps_a_programs_output(app):
    app.run("fill", "#who", "--env", "WORD", env={"WORD": "pässwort"})
    script = "import json; print(json.dumps('pässwort'))"
    assert app.run("exec", "--", "python", "-c", script).stdout == '"$WORD"\n'
    assert not list(app.folder.glob(".uiqa/run/*/command.out"))


def test_exec_keeps_the_output_and_the_status_of_a_program_that_fails(app):
    command = "exec", "--", "sh", "-c", "echo partial; exit 7"
    done = app.run(*command, status=1)
    assert (done.stdout, done.stderr) == ("partial\n", "uiqa: sh exited with status 7\n")
    answer = app.json(*command, status=1)
    assert (answer["ok"], answer["returncode"], answer["output"]) == (False, 7, "partial\n")
    assert app.json("exec", "true")["returncode"] == 0
    assert "sh died of signal 9" in app.run("exec", "--", "sh", "-c", "kill -9 $$", status=1).stderr


@pytest.mark.parametrize(
    "step", [["click", "label=Name"], ["expect", 'get_by_role("button", name="Buy")', "--enabled"]]
)
def test_what_is_no_selector_is_answered_with_some_that_are(app, step):
    assert """'role=button[name="Save"]'""" in app.run(*step, status=2).stderr


def test_select_says_how_to_use_a_list_that_a_script_draws(app):
    add(app, "<div role=combobox id=kind>Kind</div>")
    error = app.run("select", "#kind", "Large", status=1).stderr
    assert """Click it, and then 'role=option[name="Large"]'""" in error

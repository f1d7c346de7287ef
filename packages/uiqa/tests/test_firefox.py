"""The system's Firefox, which Playwright drives over another protocol than its own builds."""

import json
import os
import subprocess
import sys
import zipfile
from importlib.metadata import version

import psutil
import pytest
from playwright.sync_api import Error, expect, sync_playwright

import uiqa

PAGE = """<!doctype html><meta charset="utf-8"><title>Shop</title>
<a href="prices.csv" download>Prices</a>
<button onclick="this.textContent = prompt('Name?')">Ask</button>"""


@pytest.fixture(scope="module")
def firefox(program):
    return program("firefox-esr", "firefox")


def test_it_is_driven_from_end_to_end(project, firefox):
    project.write("uiqa.toml", "browser = { loopback_only = true, timeout = 20 }")
    ledger = project.programs / "ledger.py"
    up = project.json("up", "--", "python", ledger, env={"UIQA_BROWSER": firefox})
    assert up["browser"].startswith(f"firefox at {firefox}")
    assert 'button "Add" [ref=' in project.run("snapshot").stdout
    project.run(
        "batch",
        *("click button", "wait-event added --match count=1", "state save one"),
        *("click button", "wait-event added --match count=2", "state restore one"),
        "expect 'text=1 entries'",
    )
    assert project.json("eval", "atLoad")["value"] == ["1", "1", "last=1"]


def test_it_ends_when_playwrights_driver_is_killed(project, firefox, until):
    project.write("uiqa.toml", "browser = { loopback_only = true, timeout = 20 }")
    script = "import uiqa\nwith uiqa.Components('.') as ui: print(ui.page, flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script],
        cwd=project.folder,
        env={**os.environ, "UIQA_BROWSER": firefox, "TMPDIR": str(project.folder)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as owner:
        try:
            assert owner.stdout.readline()
            (driver,) = psutil.Process(owner.pid).children()
            assert any("firefox" in each.name() for each in driver.children()[0].children())
            driver.kill()
            until(lambda: [each.pid for each in project.processes()] == [owner.pid])
        finally:
            owner.kill()


class TestWithSomebodyElsesPlaywright:
    @pytest.fixture(scope="class")
    @staticmethod
    def playwright():
        with sync_playwright() as playwright:
            yield playwright

    @pytest.fixture(scope="class")
    @staticmethod
    def config(tmp_path_factory, firefox):
        folder = tmp_path_factory.mktemp("shop")
        (folder / "index.html").write_text(PAGE)
        (folder / "prices.csv").write_text("tea,3")
        (folder / "price.js").write_text(
            "export const mount = async (node) => node.append(await (await fetch('/tea')).text())"
        )
        command = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "{port}"]
        (folder / "uiqa.toml").write_text(
            f"app.command = {json.dumps(command)}\n"
            "components.folder = '.'\n"
            "browser = { loopback_only = true, timeout = 20, viewport = [700, 500] }"
        )
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("UIQA_BROWSER", firefox)
            yield folder / "uiqa.toml"

    @pytest.fixture(scope="class")
    @staticmethod
    def page(playwright, config):
        with uiqa.start(config=config, playwright=playwright) as app:
            assert "Firefox" in app.page.evaluate("navigator.userAgent")
            yield app.page

    def test_the_viewport_is_the_configs_and_can_change(self, page):
        assert page.evaluate("[innerWidth, innerHeight]") == [700, 500]
        page.set_viewport_size({"width": 600, "height": 400})
        page.wait_for_function("innerWidth === 600 && innerHeight === 400")

    def test_a_request_is_routed(self, page):
        page.route("**/stock", lambda route: route.fulfill(json={"tea": 7}))
        assert page.evaluate("fetch('/stock').then((answer) => answer.json())") == {"tea": 7}

    def test_an_init_script_runs_first(self, page):
        page.add_init_script("window.titleAtFirst = document.title")
        page.reload()
        assert page.evaluate("[titleAtFirst, document.title]") == ["", "Shop"]

    def test_cookies_pass_both_ways(self, page):
        page.context.add_cookies([{"name": "ours", "value": "1", "url": page.url}])
        assert page.evaluate("document.cookie") == "ours=1"
        page.evaluate("document.cookie = 'theirs=2'")
        assert {each["name"] for each in page.context.cookies()} == {"ours", "theirs"}

    def test_a_file_is_downloaded(self, page):
        with page.expect_download() as download:
            page.get_by_text("Prices").click()
        assert download.value.path().read_text() == "tea,3"

    def test_a_dialog_is_answered(self, page):
        page.once("dialog", lambda dialog: dialog.accept("Ada"))
        page.get_by_role("button").click()
        expect(page.get_by_role("button")).to_have_text("Ada")

    def test_a_trace_has_the_steps_and_the_page(self, page, tmp_path):
        page.context.tracing.start(screenshots=True, snapshots=True)
        page.get_by_role("button").hover()
        page.context.tracing.stop(path=tmp_path / "trace.zip")
        with zipfile.ZipFile(tmp_path / "trace.zip") as trace:
            steps = trace.read("trace.trace").decode()
        assert '"hover"' in steps
        assert "prices.csv" in steps

    def test_a_long_message_arrives_whole_in_both_directions(self, page):
        text = "naïve 🍵 " * 200_000
        assert page.evaluate("(text) => text", text) == text

    def test_a_colour_scheme_is_granted_or_refused_and_never_only_acknowledged(self, page):
        if version("playwright").startswith("1.64."):
            pytest.skip("this Playwright does not ask Firefox for a colour scheme")
        try:
            page.emulate_media(color_scheme="dark")
        except Error as error:
            refusal = error.message
        else:
            refusal = ""
        is_dark = page.evaluate("matchMedia('(prefers-color-scheme: dark)').matches")
        assert is_dark != ("unknown command" in refusal)

    def test_a_component_is_mounted_with_a_stubbed_backend(self, playwright, config):
        with uiqa.Components(config=config, playwright=playwright) as ui:
            ui.stub("GET /tea", 3)
            expect(ui.mount("price.js")).to_have_text("3", timeout=20_000)
            assert "Firefox" in ui.page.evaluate("navigator.userAgent")

    def test_the_pointer_of_one_component_test_does_not_reach_the_next(self, playwright, config):
        with uiqa.Components(config=config, playwright=playwright) as ui:
            ui.stub("GET /tea", 3)
            ui.mount("price.js").get_by_text("3").hover()
            ui.reset()
            ui.stub("GET /tea", 4)
            expect(ui.mount("price.js")).to_have_text("4", timeout=20_000)

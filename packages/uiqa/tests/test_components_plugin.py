import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

CONFIG = """
[app]
command = "python -m http.server -b 127.0.0.1 {port}"
[components]
folder = "."
"""
MODULE = """export function mount(node, { url }) {
  node.textContent = `mount ${(window.mounts = (window.mounts ?? 0) + 1)}`;
  if (url) fetch(url).catch(() => {});
}"""
SPECS = """
import pytest
from playwright.sync_api import expect

def test_swallowed(uiqa_components):
    uiqa_components.mount("card.js", props={"url": "/forgotten"})

def test_other_failure(uiqa_components):
    uiqa_components.mount("card.js", props={"url": "/the-cause"})
    assert False

def test_beside_other_pages(uiqa_components, uiqa_page, page):
    expect(uiqa_components.mount("card.js")).to_have_text("mount 1")
    expect(uiqa_page.get_by_role("link", name="card.js")).to_be_visible()
    assert page.url == "about:blank"

@pytest.mark.uiqa(config="empty.toml")
def test_unconfigured(uiqa_components):
    pass

@pytest.fixture(scope="session")
def browser_type_launch_args():
    return {"executable_path": %r}
"""


@pytest.fixture(scope="module")
def ran(new_project):
    """One run, in an xdist worker and with pytest-playwright. Gives the folder and each case."""
    with new_project() as project:
        project.write("uiqa.toml", CONFIG)
        project.write("empty.toml", "")
        project.write("card.js", MODULE)
        project.write("test_specs.py", SPECS % os.environ["UIQA_BROWSER"])
        argv = [sys.executable, "-m", "pytest", "-n1", "--junitxml=out.xml", "--uiqa-no-trace"]
        done = subprocess.run(argv, cwd=project.folder, capture_output=True, text=True)
        assert done.returncode == 1, done.stdout + done.stderr
        cases = ElementTree.parse(project.folder / "out.xml").iter("testcase")
        yield project.folder, {case.get("name"): list(case) for case in cases}


def test_an_unstubbed_call_fails_the_test_itself_and_keeps_a_screenshot(ran):
    folder, cases = ran
    [outcome] = cases["test_swallowed"]
    assert outcome.tag == "failure"
    assert "GET /forgotten was called, and has no stub" in outcome.text
    assert list(folder.glob(".uiqa/failures/test_swallowed-*/component.png"))


def test_another_failure_is_reported_with_the_unstubbed_call(ran):
    assert "GET /the-cause was called, and has no stub" in ran[1]["test_other_failure"][0].text


def test_components_work_beside_the_apps_page_and_pytest_playwrights(ran):
    assert [each.text for each in ran[1]["test_beside_other_pages[chromium]"]] == []


def test_a_missing_table_is_named(ran):
    assert "components.folder or components.url" in ran[1]["test_unconfigured"][0].text

from pathlib import Path

import pytest

import uiqa

ROOT = Path(__file__).parents[3]
PAGES = [
    page
    for page in [ROOT / "packages/uiqa/README.md", *sorted(ROOT.glob("docs/uiqa/*.md"))]
    if "```python" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(run_examples, page):
    run_examples(page)


def test_every_public_name_is_documented_and_no_module_is_public():
    manual = "".join(page.read_text() for page in ROOT.glob("docs/uiqa/*.md"))
    assert [name for name in uiqa.__all__ if getattr(uiqa, name).__name__ not in manual] == []
    entries = Path(uiqa.__file__).parent.iterdir()
    assert [entry.name for entry in entries if entry.name[0] not in "_."] == ["py.typed"]

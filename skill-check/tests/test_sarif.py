import json
import os
import tarfile

import jsonschema
import pytest


@pytest.fixture
def log(repo):
    repo.write(
        {
            "Makefile": "test:\n",
            "src/app.py": "",
            "ship/SKILL.md": "",
            "my notes/AGENTS.md": "`make test` `make lint [a](b)`\n\né `src/web.py`",
            "wide.md": "text".encode("utf-16"),
        }
    )
    status, output = repo.run("--format", "sarif")
    assert status == 2
    return json.loads(output)


def test_it_has_what_fails_and_what_warns(log):
    [run] = log["runs"]
    found = []
    for result in run["results"]:
        place = result["locations"][0]["physicalLocation"]
        where = (place["artifactLocation"]["uri"], *place["region"].values())
        found.append((result["ruleId"], result["level"], *where))
    assert found == [
        ("command", "error", "my%20notes/AGENTS.md", 1, 19),
        ("skill-frontmatter", "error", "ship/SKILL.md", 1, 1),
        ("unreadable", "error", "wide.md", 1, 1),
        ("path", "warning", "my%20notes/AGENTS.md", 3, 4),
    ]
    assert {row[0] for row in found} <= {rule["id"] for rule in run["tool"]["driver"]["rules"]}
    assert r"make lint \[a\]" in run["results"][0]["message"]["text"]
    assert run["invocations"][0]["executionSuccessful"] is False


@pytest.mark.skipif("SARIF_PACKAGE" not in os.environ, reason="`make test` brings it, with npm")
def test_it_fits_the_schema(log):
    with tarfile.open(os.environ["SARIF_PACKAGE"]) as package:
        schema = json.load(package.extractfile("package/lib/schemas/sarif-2.1.0-rtm.5.json"))
    validator = jsonschema.Draft7Validator(schema)
    validator.validate(log)
    log["runs"][0]["results"][0]["level"] = "failure"
    assert not validator.is_valid(log)

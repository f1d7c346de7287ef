"""Check that a tag agrees with its tool's version and changelog, and publish that tool."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
_EPILOG = """examples:
  make release TAG=dbfixtures-v0.2.0
  make release TAG=dbfixtures-v0.2.0 INDEX=https://forge.example/api/packages/OWNER/pypi

Publishing takes its token from UV_PUBLISH_TOKEN.
exit status: 0 fine, 1 they disagree, 2 could not run"""


class DisagreementError(Exception):
    pass


def tool_of(tag: str) -> Path:
    """Return the folder of the tool that the tag names, if all agree on its version."""
    tools = {path.name: path for path in [*ROOT.glob("packages/*/"), ROOT / "skill-check"]}
    name, _, tagged = tag.rpartition("-v")
    if name not in tools:
        names = ", ".join(sorted(tools))
        raise DisagreementError(f"the tag {tag!r} is not NAME-vVERSION, for one of: {names}")
    project = tomllib.loads((tools[name] / "pyproject.toml").read_text("utf-8-sig"))["project"]
    if project["version"] != tagged:
        raise DisagreementError(
            f"the tag says {tagged}, but {name}'s pyproject.toml says {project['version']}"
        )
    heading, notes = newest_entry((tools[name] / "CHANGELOG.md").read_text("utf-8-sig"))
    if heading != tagged:
        found = f"begins with {heading}" if heading else "has no heading such as '## 1.0.0'"
        raise DisagreementError(f"the tag says {tagged}, but {name}'s CHANGELOG.md {found}")
    if not notes:
        raise DisagreementError(f"{name}'s CHANGELOG.md says nothing under {tagged}")
    return tools[name]


def newest_entry(changelog: str) -> tuple[str, str]:
    """Return the first entry's version, without brackets or a date, and its text."""
    entry = re.search(r"^## +\[?([^\]\s]+)[^\n]*(.*?)(?=^## |\Z)", changelog, re.M | re.S)
    return (entry[1], entry[2].strip()) if entry else ("", "")


def publish(tool: Path, index: str) -> None:
    uv = os.environ.get("UV", "uv")
    # Not dist/, which may hold other tools and older versions.
    with tempfile.TemporaryDirectory() as built:
        subprocess.run([uv, "build", "--quiet", tool, "--out-dir", built], check=True)
        files = [*Path(built).glob("*.whl"), *Path(built).glob("*.tar.gz")]
        subprocess.run([uv, "publish", "--publish-url", index, *files], check=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=_EPILOG, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tag", help="such as dbfixtures-v0.2.0")
    parser.add_argument("index", nargs="?", help="where to upload; without it, only check")
    arguments = parser.parse_args()
    if arguments.index and not os.environ.get("UV_PUBLISH_TOKEN"):
        parser.error("set UV_PUBLISH_TOKEN to a token that may write packages")
    try:
        tool = tool_of(arguments.tag)
        print(f"{arguments.tag} agrees with the version and the changelog", flush=True)
        if arguments.index:
            publish(tool, arguments.index)
    except DisagreementError as error:
        print(f"release: {error}", file=sys.stderr)
        return 1
    except subprocess.CalledProcessError:
        return 2  # uv has said why.
    return 0


if __name__ == "__main__":
    sys.exit(main())

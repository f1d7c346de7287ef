"""All five tools at work on jukebox. The demo fails unless each shows what it should."""

import base64
import json
import logging
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import Any

from anyio.abc import ByteStream
from httpx2 import Client

import dbfixtures
import skill_check
from devstack import Stack
from jukebox.covers import CoverConfig
from jukebox.database import open_database
from jukebox.events import ScanFinished
from jukebox.samples import write_samples
from jukebox.stack import Config, app
from socksharness import Fault, Proxy

HERE = Path(__file__).resolve().parent
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGNgaGgAAAGEAQFWjyAjAAAAAElFTkSuQmCC"
)


@dbfixtures.sqlite_golden
def library(path: Path) -> None:
    with open_database(f"sqlite:///{path}"):  # It applies the migrations.
        pass


def main() -> None:
    logging.getLogger("devstack").setLevel(logging.ERROR)  # It would explain the 401 below.
    with dbfixtures.no_leaks(), library.clone() as db, Proxy() as proxy:
        covers = CoverConfig("http://covers.test/front", proxy.url)
        with app.assemble(Config(database_url=db.sqlalchemy_url(), covers=covers)) as stack:
            show_devstack(stack)
            show_socksharness(stack, proxy)
            show_dbfixtures(stack.client(), db)
    say("The stack has closed, and no thread, process, file or socket is left.")
    show_uiqa()
    show_skill_check()


def show_devstack(stack: Stack) -> None:
    print(f"devstack: the stack that production boots, at {stack['http'].url}")
    say(stack.describe())
    for who, client, status in [
        ("without a token", stack.client(token=None), 401),
        ("with the dev token", stack.client(), 200),
    ]:
        answer = client.get("/v1/tracks")
        say(f"GET /v1/tracks {who} -> {answer.status_code}")
        expect("status", answer.status_code, status)


def show_socksharness(stack: Stack, proxy: Proxy) -> None:
    async def cover_service(stream: ByteStream) -> None:
        await stream.receive()
        await stream.send(b"HTTP/1.0 200 OK\r\nContent-Type: image/png\r\n\r\n" + PIXEL)

    print("\nsocksharness: a scan fetches covers through a proxy, which fails the first time")
    proxy.route("covers.test", cover_service)
    proxy.inject(Fault.code("reply", 5, connection=1))
    files = write_samples(stack["music"])

    first = scan(stack.client())
    say(f"The first scan adds {first.added} tracks, and says: {first.problems[0].reason}")
    say(str(proxy.transcripts[0]))
    expect("number of tracks", first.added, len(files))

    expect("second scan", scan(stack.client()), ScanFinished())
    tracks = stack.client().get("/v1/tracks").json()["items"]
    covered = sum(track["cover_id"] is not None for track in tracks)
    say(f"After the second, {covered} tracks have a cover.")
    expect("number of covers", covered, len(files))


def show_dbfixtures(client: Client, db: dbfixtures.Database) -> None:
    print(
        f"\ndbfixtures: a private copy of the database, at revision {dbfixtures.schema_version(db)}"
    )
    with dbfixtures.unchanged(db):
        client.get("/v1/tracks", params={"q": "concert"}).raise_for_status()
    say("A search changes nothing.")
    try:
        with dbfixtures.unchanged(db):
            client.post("/v1/playlists", json={"name": "Tuning"}).raise_for_status()
    except AssertionError as caught:
        say(f"After a new playlist, {caught}")
    else:
        sys.exit("The demo failed: a new playlist went unnoticed.")


def show_uiqa() -> None:
    print("\nuiqa: the real page, what its backend pushed, and the rows that it stored")
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(HERE / "uiqa.toml", folder)

        def uiqa(*words: str) -> dict[str, Any]:
            command = [sys.executable, "-m", "uiqa", "--json", *words]
            answer = subprocess.run(command, cwd=folder, capture_output=True).stdout
            return dict(json.loads(answer))

        try:
            if uiqa("up").get("error", "").startswith("found no browser"):
                say("This machine has no browser. `make system-deps` installs one.")
                return
            picture = HERE / ".uiqa" / "demo.png"
            steps = ["click 'text=Scan library'", "wait-event scan.finished"]
            steps += ["expect 'text=31 tracks'", shlex.join(["screenshot", str(picture)])]
            done = uiqa("batch", *steps)
        finally:
            uiqa("down")
    expect("steps", done["ok"] or done, True)
    say(f"A click on Scan library -> scan.finished {done['steps'][1]['event']['payload']}")
    notes = [note for step in done["steps"] for note in step["followed"] if note["kind"] == "rows"]
    tracks = [note["text"] for note in notes if note["text"].startswith("tracks: added")]
    expect("note of the new rows", bool(tracks), True)
    say(f"rows: {tracks[-1]}".replace("\n", "\n  "))
    say(f"Screenshot: {picture}")


def show_skill_check() -> None:
    print("\nskill-check: do the commands in jukebox's README exist?")
    with tempfile.TemporaryDirectory() as copy:
        shutil.copy(HERE / "README.md", copy)
        makefile = Path(shutil.copy(HERE.parent.parent / "Makefile", copy))
        report = skill_check.check(copy, kinds=["command"])  # The copy has no other files.
        say(f"{len(report.citations)} citations, {len(report.findings)} stale.")
        expect("findings", list(report.findings), [])

        makefile.write_text(makefile.read_text().replace("ui-test", "ui-tests"))
        [stale] = [c for c in skill_check.check(copy, kinds=["command"]).citations if c.fails]
        say("After a rename in a copy of the Makefile:")
        say(f"  {stale.path}:{stale.line}: {stale.text}: {stale.reason}")


def scan(client: Client) -> ScanFinished:
    with client.sse("/v1/events") as events:
        client.post("/v1/scan").raise_for_status()
        last = next(each for each in events if each.event in {"scan.finished", "scan.failed"})
    return ScanFinished.model_validate_json(last.data)


def say(text: str) -> None:
    print(textwrap.indent(text.rstrip(), "  "), flush=True)


def expect(what: str, actual: object, expected: object) -> None:
    if actual != expected:
        sys.exit(f"The demo failed on the {what}: expected {expected!r}, got {actual!r}.")


if __name__ == "__main__":
    main()

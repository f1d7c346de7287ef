"""Boot jukebox on some generated music, use it over HTTP and in a browser, and close it."""

import logging
import sys
import tempfile
from pathlib import Path

from httpx2 import Client

import uiqa
from jukebox.events import ScanFinished
from jukebox.samples import write_samples
from jukebox.stack import Config, app


def main() -> None:
    logging.basicConfig(stream=sys.stdout, format="(%(name)s logs: %(message)s)")
    with tempfile.TemporaryDirectory(prefix="jukebox-demo-") as music:
        files = write_samples(Path(music))
        print(f"Wrote {len(files)} tagged WAV files.")

        with app.assemble(Config(music=Path(music))) as stack:
            home = stack["home"]
            print(f"Jukebox is up at {stack['http'].url}\n")
            expect("scan", scan(stack.client()), ScanFinished(added=len(files)))

            print()
            refused = stack.client(token=None).get("/v1/tracks")
            print(f"GET /v1/tracks without a token -> {refused.status_code}")
            expect("status", refused.status_code, 401)

            answered = stack.client().get("/v1/tracks")
            print(f"GET /v1/tracks with the dev token -> {answered.status_code}")
            expect("status", answered.status_code, 200)
            tracks = answered.json()["items"]
            for track in tracks:
                print(f"  {track['title']:<15}{track['artist']:<17}{track['album']}")
            expect("number of tracks", len(tracks), len(files))

            print(f"\n{stack.describe()}\n")

        expect("leftovers", [home] if home.exists() else [], [])
        print("Closed cleanly.\n")

    photograph(Path(__file__).resolve().with_name("uiqa.toml"))


def photograph(config: Path) -> None:
    with uiqa.start(config=config) as jukebox:
        try:
            page = jukebox.page
        except uiqa.UiqaError as error:
            if not str(error).startswith("found no browser"):
                raise
            print(
                "With a browser, the demo ends with a screenshot. `make system-deps` installs one."
            )
            return
        page.get_by_role("button", name="Scan library").click()
        print(f"In a browser, a click on Scan library -> {jukebox.events.wait('scan.finished')}")
        page.get_by_text("31 tracks").wait_for()
        page.screenshot(path=(picture := config.with_name(".uiqa") / "demo.png"))
    print(f"Screenshot: {picture}")


def scan(client: Client) -> ScanFinished | None:
    with client.sse("/v1/events") as events:
        started = client.post("/v1/scan")
        print(f"POST /v1/scan -> {started.status_code}")
        expect("status", started.status_code, 202)
        for event in events:
            print(f"  {event.data}")
            if event.event == "scan.finished":
                return ScanFinished.model_validate_json(event.data)
    return None


def expect(what: str, actual: object, expected: object) -> None:
    if actual != expected:
        sys.exit(f"The demo failed on the {what}: expected {expected!r}, got {actual!r}.")


if __name__ == "__main__":
    main()

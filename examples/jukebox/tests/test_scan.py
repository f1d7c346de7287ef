import os
import shutil

import pytest

from jukebox.samples import write_wav


def outcome(added=0, updated=0, removed=0, problems=()):
    counts = {"added": added, "updated": updated, "removed": removed}
    return {"type": "scan.finished", **counts, "problems": list(problems)}


def library(client):
    return client.get("/v1/tracks").json()["items"]


def test_a_scan_stores_the_tags(client, music, scan):
    tags = {"title": "Été", "artist": "מתנד", "album": "試験音", "number": 3, "seconds": 2}
    write_wav(music / "deep" / "down" / "tone.WAV", **tags)

    assert scan() == outcome(added=1)
    unset = {"disc": None, "cover_id": None}
    assert library(client) == [{"id": 1, "path": "deep/down/tone.WAV", **tags, **unset}]


def test_an_untagged_file_goes_by_its_name(client, music, scan):
    write_wav(music / "Voice memo.wav")
    scan()

    [track] = library(client)
    assert (track["title"], track["artist"], track["album"]) == ("Voice memo", None, None)


def test_tags_that_a_database_would_refuse_are_tidied(client, music, scan):
    write_wav(music / "odd.wav", title=" Padded\0Title ", number=10**30)
    scan()

    [track] = library(client)
    assert "\0" not in track["title"]
    assert track["title"].startswith("Padded")
    assert track["number"] is None


def test_what_is_too_long_for_a_database_is_cut_or_reported(client, music, scan):
    write_wav(music / "long.wav", title="é" * 500)
    write_wav(music / "Long.wav")
    (deep := music.joinpath(*["x" * 200] * 4)).mkdir(parents=True)
    write_wav(deep / "deep.wav")
    assert [problem["reason"] for problem in scan()["problems"]] == [
        "The path is longer than 768 characters"
    ]
    titles = [track["title"] for track in client.get("/v1/tracks").json()["items"]]
    assert sorted(titles) == ["Long", "é" * 384]


def test_hidden_files_and_other_kinds_are_ignored(music, scan):
    write_wav(music / ".trash" / "tone.wav")
    (music / "._tone.wav").write_bytes(b"resource fork")
    (music / "cover.jpg").write_bytes(b"picture")

    assert scan() == outcome()


@pytest.mark.usefixtures("tracks")
def test_a_rescan_of_an_unchanged_folder_changes_nothing(scan):
    assert scan() == outcome()


def test_a_rescan_adds_updates_and_removes(client, music, scan, tracks):
    write_wav(music / "new.wav", title="New")
    write_wav(music / tracks["Concert A"]["path"], title="Retitled")
    shutil.rmtree(music / "Low Notes")

    assert scan() == outcome(added=1, updated=1, removed=2)
    ids = {track["title"]: track["id"] for track in library(client)}
    assert ids.keys() == {"New", "Retitled", "Middle C", "One Kilohertz"}
    assert ids["Retitled"] == tracks["Concert A"]["id"]


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        pytest.param(lambda file: file.write_text("not audio " * 9), "Not valid audio", id="text"),
        pytest.param(lambda file: file.touch(), "No audio found", id="empty"),
        pytest.param(lambda file: file.symlink_to("gone"), "No such file", id="dangling link"),
        pytest.param(os.mkfifo, "Not a regular file", id="pipe"),
    ],
)
def test_a_broken_file_is_reported_and_the_scan_goes_on(client, music, scan, make, reason):
    make(music / "a.wav")
    write_wav(music / "b.wav")

    [problem] = scan()["problems"]
    assert problem["path"] == "a.wav"
    assert problem["reason"].startswith(reason)
    assert [track["path"] for track in library(client)] == ["b.wav"]


def test_a_name_that_is_not_utf8_is_reported(music, scan):
    write_wav(music / os.fsdecode(b"caf\xe9.wav"))

    problem = {"path": "caf\ufffd.wav", "reason": "The name is not valid UTF-8"}
    assert scan() == outcome(problems=[problem])


def test_a_file_that_breaks_keeps_its_track(client, music, scan, tracks):
    track = tracks["Concert A"]
    (music / track["path"]).write_bytes(b"")

    assert scan() == outcome(problems=[{"path": track["path"], "reason": "No audio found"}])
    assert track in library(client)


def test_a_missing_music_folder_does_not_empty_the_library(client, music, scan, tracks):
    music.rename(music.with_name("unplugged"))

    assert scan() == outcome(problems=[{"path": ".", "reason": "No such file or directory"}])
    assert library(client) == list(tracks.values())

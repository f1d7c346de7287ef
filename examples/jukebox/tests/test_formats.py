"""Scans of real encoders' files: the fixture set `music` of uiqa.toml."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from tinytag import TinyTag

import uiqa

PROJECT = Path(__file__).parents[1]


@pytest.fixture
def engine():
    """What is read from a file does not depend on the database."""
    return "sqlite"


@pytest.fixture
def testdata(program, uiqa_fixtures, monkeypatch):
    program("ffmpeg")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    return uiqa_fixtures("music")


@pytest.fixture
def listed(testdata, client, music, scan):
    """Scan a case, and give these fields of each track, in the library's order."""

    def run(case, *fields, q=""):
        testdata.copy(music, case)
        assert scan()["problems"] == []
        tracks = client.get("/v1/tracks", params={"q": q}).json()["items"]
        return [tuple(track[field] for field in fields) for track in tracks]

    return run


@pytest.mark.parametrize("case", ["formats", "shared-cover", "unicode", "right-to-left"])
def test_the_tags_are_read_as_they_were_written(case, testdata, listed):
    data = testdata.data(case)
    assert listed(case, "path", "title", "artist", "album", "number", "seconds") == [
        (t["file"], t["title"], t["artist"], t["album"], t["track"], pytest.approx(1, abs=0.15))
        for t in (data["all"] | track for track in data["tracks"])
    ]


@pytest.mark.parametrize("case", ["formats", "untagged", "unicode"])
def test_a_case_about_formats_has_all_four(case, testdata):
    assert {file.suffix for file in testdata.files(case)} == {".mp3", ".flac", ".ogg", ".wav"}


def test_the_tracks_of_an_album_carry_the_picture_that_is_beside_them(testdata):
    cover = testdata.file("shared-cover", "*.png")
    tracks = set(testdata.files("shared-cover")) - {cover}
    pictures = [TinyTag.get(track, image=True).images.front_cover.data for track in tracks]
    assert pictures == [cover.read_bytes()] * 3


def test_an_untagged_file_of_any_format_goes_by_its_name(listed):
    expected = [(f"Memo {number}", None, None, None) for number in (1, 2, 3, 4)]
    assert listed("untagged", "title", "artist", "album", "number") == expected


def test_the_tags_that_a_file_has_are_kept_when_others_are_missing(listed):
    assert listed("partial-tags", "title", "artist", "album", "number") == [
        ("album", None, "Only an Album", 7),
        ("artist", "Only an Artist", None, None),
        ("Only a Title", None, None, None),
    ]


@pytest.mark.parametrize(
    ("case", "word", "title"),
    [("unicode", "電車", "夜の電車"), ("right-to-left", "الخير", "صباح الخير")],
)
def test_a_word_in_another_script_finds_its_track(case, word, title, listed):
    assert listed(case, "title", q=word) == [(title,)]


def test_an_album_is_in_the_order_of_its_discs(listed):
    assert listed("discs", "disc", "number", "title") == [
        (1, 1, "Opening"),
        (1, 2, "Interval"),
        (2, 1, "Return"),
        (2, 2, "Finale"),
    ]


def test_a_compilation_keeps_its_order_and_the_artist_of_each_track(listed):
    assert listed("various-artists", "artist") == [("Zenith",), ("Apex",), ("Median",)]


def test_both_files_of_a_duplicate_pair_are_listed(testdata, listed):
    one, other = testdata.files("duplicates")
    assert one.read_bytes() == other.read_bytes()
    assert listed("duplicates", "title") == [("Again",), ("Again",)]


def test_a_broken_file_is_reported_and_all_the_others_are_added(testdata, music, scan):
    testdata.copy(music)
    report = scan()
    broken = testdata.file("broken").relative_to(testdata.folder("broken"))
    assert [problem["path"] for problem in report["problems"]] == [str(broken)]
    assert report["added"] == 30


def test_a_second_build_is_the_same_in_every_byte_and_time(testdata, tmp_path):
    (tmp_path / "tests").mkdir()
    for name in ("uiqa.toml", "tests/testdata.py"):
        shutil.copy(PROJECT / name, tmp_path / name)
    again = uiqa.fixture_set("music", config=tmp_path / "uiqa.toml")

    def contents(built):
        files = (file for case in built.cases for file in built.files(case))
        return [(file.name, file.read_bytes(), file.stat().st_mtime_ns) for file in files]

    assert again.folder("formats") != testdata.folder("formats")
    assert contents(again) == contents(testdata)

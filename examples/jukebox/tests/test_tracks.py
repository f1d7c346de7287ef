import pytest

from jukebox.samples import write_wav


def titles(client, **query):
    return [track["title"] for track in client.get("/v1/tracks", params=query).json()["items"]]


@pytest.mark.usefixtures("tracks")
def test_tracks_come_in_album_order_with_loose_ones_last(client, music, scan):
    write_wav(music / "A loose one.wav")
    scan()

    assert titles(client) == [
        *("Open E String", "Open A String"),
        *("Middle C", "Concert A", "One Kilohertz"),
        "A loose one",
    ]


def test_a_page_holds_its_share_and_the_whole_count(client, tracks):
    page = client.get("/v1/tracks", params={"offset": 1, "limit": 2}).json()
    assert page == {"total": 5, "items": list(tracks.values())[1:3]}


@pytest.mark.usefixtures("tracks")
@pytest.mark.parametrize(
    ("q", "found"),
    [
        ("concert", ["Concert A"]),
        ("LOW notes", ["Open E String", "Open A String"]),
        ("sine middle", ["Middle C"]),
        ("%", []),
    ],
)
def test_a_search_finds_tracks_with_every_word(client, q, found):
    assert titles(client, q=q) == found


def test_a_search_ignores_case_beyond_ascii(client, music, scan):
    write_wav(music / "summer.wav", title="Été")
    scan()

    assert titles(client, q="éTÉ") == ["Été"]


@pytest.mark.parametrize(
    "query",
    [{"limit": 0}, {"limit": 501}, {"offset": -1}, {"offset": 2**63}, {"q": "a\0"}],
    ids=str,
)
def test_a_bad_query_is_refused(client, query):
    assert client.get("/v1/tracks", params=query).status_code == 422

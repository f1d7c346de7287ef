import pytest


@pytest.fixture
def playlist(client):
    """The URL of an empty playlist named Warm-up."""
    return create(client, "Warm-up")


def create(client, name):
    created = client.post("/v1/playlists", json={"name": name}).raise_for_status()
    return f"/v1/playlists/{created.json()['id']}"


def add(client, playlist, track):
    added = client.post(f"{playlist}/entries", json={"track_id": track["id"]}).raise_for_status()
    return added.json()["id"]


def titles(client, playlist):
    return [entry["track"]["title"] for entry in client.get(playlist).json()["entries"]]


def test_playlists_are_listed_by_name(client):
    for name in ("Warm-up", "  cool-down "):
        create(client, name)

    assert [each["name"] for each in client.get("/v1/playlists").json()] == ["cool-down", "Warm-up"]


def test_entries_keep_their_order_and_may_repeat(client, playlist, tracks):
    order = ["Concert A", "Open E String", "Concert A"]
    for title in order:
        add(client, playlist, tracks[title])

    assert titles(client, playlist) == order


def test_removing_an_entry_leaves_the_tracks_other_entries(client, playlist, tracks):
    first = add(client, playlist, tracks["Concert A"])
    add(client, playlist, tracks["Concert A"])

    assert client.delete(f"{playlist}/entries/{first}").status_code == 204
    assert titles(client, playlist) == ["Concert A"]


def test_deleting_a_playlist_leaves_its_tracks_in_the_library(client, playlist, tracks):
    add(client, playlist, tracks["Concert A"])

    assert client.delete(playlist).status_code == 204
    assert client.get(playlist).status_code == 404
    assert client.get("/v1/tracks").json()["total"] == len(tracks)


def test_a_track_whose_file_is_gone_leaves_its_playlists(client, music, playlist, scan, tracks):
    add(client, playlist, tracks["Concert A"])
    add(client, playlist, tracks["Middle C"])
    (music / tracks["Concert A"]["path"]).unlink()
    scan()

    assert titles(client, playlist) == ["Middle C"]


@pytest.mark.parametrize("who", [{"user": "other"}, {"tenant": "other"}], ids=str)
def test_a_playlist_is_invisible_to_anyone_else(stack, client, playlist, tracks, who):
    entry = add(client, playlist, tracks["Concert A"])
    other = stack.client(**who)

    assert other.get("/v1/playlists").json() == []
    assert other.get(playlist).status_code == 404
    assert other.post(f"{playlist}/entries", json={"track_id": 1}).status_code == 404
    assert other.delete(f"{playlist}/entries/{entry}").status_code == 404
    assert other.delete(f"{create(other, 'Own')}/entries/{entry}").status_code == 404
    assert other.delete(playlist).status_code == 404
    assert titles(client, playlist) == ["Concert A"]


@pytest.mark.usefixtures("playlist")
def test_a_name_is_unique_to_its_owner_only(stack, client):
    body = {"name": "Warm-up"}

    assert client.post("/v1/playlists", json=body).status_code == 409
    assert stack.client(user="other").post("/v1/playlists", json=body).status_code == 201


@pytest.mark.parametrize(
    "name", ["", "   ", "a\0b", "x" * 101], ids=["empty", "blank", "NUL", "long"]
)
def test_a_bad_name_is_refused(client, name):
    assert client.post("/v1/playlists", json={"name": name}).status_code == 422


def test_an_unknown_track_cannot_be_added(client, playlist):
    assert client.post(f"{playlist}/entries", json={"track_id": 99}).status_code == 404
    assert titles(client, playlist) == []


def test_an_id_too_big_for_the_database_is_refused(client, playlist):
    assert client.get(f"/v1/playlists/{2**63}").status_code == 422
    assert client.delete(f"{playlist}/entries/{2**63}").status_code == 422
    assert client.post(f"{playlist}/entries", json={"track_id": 2**63}).status_code == 422

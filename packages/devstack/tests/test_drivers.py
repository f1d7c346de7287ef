import pytest

from devstack import Assembly, PlanError, Slot


@pytest.fixture
def store(app, declare):
    declare("disk")
    store = app.add(Slot("store", choose="store.driver", default="memory"))

    @app.driver(store)
    def memory():
        return "in memory"

    @app.driver("store", "sqlite")
    def on_disk(disk):
        yield f"on {disk}"

    return store


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a distribution with some entry points on the path."""

    def install(module, source, entry_points):
        info = tmp_path / f"{module}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(entry_points)
        (tmp_path / f"{module}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)

    return install


@pytest.mark.parametrize(
    ("config", "drivers", "value"),
    [
        (None, None, "in memory"),
        ({"store": {"driver": "sqlite"}}, None, "on disk"),
        ({"store": {"driver": "sqlite"}}, {"store": "memory"}, "in memory"),
    ],
)
def test_the_call_wins_over_the_config_and_that_over_the_default(
    app, store, config, drivers, value
):
    with app.assemble(config, drivers=drivers) as stack:
        assert stack[store] == value


def test_each_driver_has_its_own_needs(app, store):
    assert store in app.assemble(skip=["disk"])
    assert store not in app.assemble(skip=["disk"], drivers={store: "sqlite"})


def test_a_slot_with_no_choice_is_absent(app):
    app.add(Slot("llm", choose="llm"))
    assert app.assemble().why("llm") == "no driver is chosen"


def test_another_distribution_adds_a_driver(app, store, install):
    install(
        "cloud_store",
        "def bucket(disk):\n    yield 'a bucket beside ' + disk\n",
        "[devstack.drivers.store]\ncloud = cloud_store:bucket\n",
    )
    with app.assemble(drivers={"store": "cloud"}) as stack:
        assert stack[store] == "a bucket beside disk"


def test_an_unknown_driver_lists_the_known_ones_without_importing_them(app, store, install):
    install("broken_store", "raise SystemError", "[devstack.drivers.store]\nbad = broken_store:x\n")
    with pytest.raises(PlanError, match=r"mean 'sqlite'.* are: bad, memory, sqlite\.$"):
        app.assemble({"store": {"driver": "sqlit"}})
    with pytest.raises(SystemError, match="while loading driver 'bad' of slot 'store'"):
        app.assemble(drivers={"store": "bad"})


def test_an_override_wins_over_a_driver_in_the_config(app, store):
    with app.assemble({"store": {"driver": "unknown"}}, override={store: "fake"}) as stack:
        assert stack[store] == "fake"


def test_a_driver_added_by_an_extension_stays_there(app, store):
    bigger = Assembly(extends=app)
    bigger.driver(store, "extra")(lambda: "extra")
    assert bigger.assemble(drivers={store: "extra"}).plan.steps["store"].driver == "extra"
    with pytest.raises(PlanError, match="no driver 'extra'"):
        app.assemble(drivers={store: "extra"})


def test_a_duplicate_driver_is_refused(app, store):
    with pytest.raises(PlanError, match="already has a driver named 'memory'"):
        app.driver(store, "memory")(lambda: None)


def test_a_plain_layer_has_no_drivers(app, store):
    with pytest.raises(PlanError, match="'disk' is not a slot"):
        app.assemble(drivers={"disk": "ssd"})
    with pytest.raises(PlanError, match="'disk' is not a slot"):
        app.driver("disk", "ssd")(lambda: None)

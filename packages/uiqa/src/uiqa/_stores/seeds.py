"""Seeds as they are stored: the data that the app made, and the hashes of what went into it."""

import hashlib
import json
import shlex
import shutil
import stat
from pathlib import Path

import msgspec

from uiqa._common.locks import locked
from uiqa._config import FILE_NAME, Config, Seed, find, load
from uiqa._errors import UiqaError
from uiqa._files import read_text, replacing, store, write_record
from uiqa._stores.inputs import input_hashes, staleness
from uiqa._stores.records import FORMAT, read_struct
from uiqa._stores.servers import Servers
from uiqa._stores.storage import Captured

_RECORD = "seed.json"


class _Record(msgspec.Struct):
    inputs: dict[str, str]
    browser: Captured
    version: int = FORMAT


class NeedsBuildingError(UiqaError):
    """A seed is soundly declared, but missing or stale."""


def declaration(config: Config, name: str) -> Seed:
    if name not in config.seeds:
        known = ", ".join(config.seeds) or "none"
        raise UiqaError(f"there is no [seeds.{name}] in {FILE_NAME}. Declared seeds: {known}")
    return config.seeds[name]


def steps(config: Config, name: str) -> list[str]:
    seed = declaration(config, name)
    return read_text(config.folder / seed.script).split("\n") if seed.script else seed.steps or []


def fingerprint(config: Config, name: str) -> dict[str, str]:
    script = "\n".join(filter(None, map(str.strip, steps(config, name))))
    commands = [(each.command, each.cwd, each.env) for each in config.all_services.values()]
    texts = {"its steps": script, "the app's command": json.dumps(commands, sort_keys=True)}
    if config.databases:
        texts["[databases]"] = json.dumps(msgspec.to_builtins(config.databases), sort_keys=True)
    hashes = {key: hashlib.sha256(text.encode()).hexdigest() for key, text in texts.items()}
    inputs = declaration(config, name).inputs
    return hashes | input_hashes(f"seeds.{name}.inputs", config.folder, inputs)


def keep(
    config: Config,
    name: str,
    hashes: dict[str, str],
    home: Path,
    servers: Servers,
    browser: Captured,
) -> Path:
    seeds = store(config.folder, "seeds")
    with locked(seeds / ".lock"), replacing(seeds / name) as draft:
        _copy(home, draft / "home")
        servers.save(draft)
        write_record(draft / _RECORD, msgspec.to_builtins(_Record(hashes, browser)))
    return seeds / name


def require_fresh(config: Config, name: str) -> Captured:
    """Return the browser's part of a seed, or refuse the seed with the command that builds it."""
    # From the file as it is now, which is what `uiqa seed` would build: not from this run's flags.
    hashes = fingerprint(load(config.file, config.folder), name)
    option = [] if config.file == find(Path.cwd()) else ["--config", str(config.file)]
    rebuild = shlex.join(["uiqa", "seed", name, *option])
    file = store(config.folder, "seeds") / name / _RECORD
    if not file.exists():
        raise NeedsBuildingError(f"the seed {name!r} has not been built. Run `{rebuild}`")
    record = read_struct(file, _Record)
    if stale := staleness(record.inputs, hashes):
        raise NeedsBuildingError(f"the seed {name!r} is {stale}. Run `{rebuild}`")
    return record.browser


def plant(config: Config, name: str, home: Path, servers: Servers) -> Captured:
    """Make a home and fill the databases from a seed, and return the browser's part of the seed."""
    seeds = store(config.folder, "seeds")
    with locked(seeds / ".lock"):
        browser = require_fresh(config, name)
        _copy(seeds / name / "home", home)
        servers.restore(seeds / name, may_disconnect=True)
    return browser


def _copy(source: Path, target: Path) -> None:
    def special(folder: str, names: list[str]) -> list[str]:
        modes = {name: Path(folder, name).lstat().st_mode for name in names}
        return [name for name, mode in modes.items() if stat.S_ISSOCK(mode) or stat.S_ISFIFO(mode)]

    shutil.copytree(source, target, symlinks=True, ignore=special)

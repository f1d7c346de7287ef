"""tox 4.

A name need not be defined to be accepted: it may be any combination of the factors in the
environment list, those in conditional settings, whole defined names, and interpreters.
"""

import itertools
import re
from collections.abc import Hashable, Iterator
from typing import Any

from skill_check._findings import Verdict
from skill_check._repository import Repository, UnreadableError, join, parent
from skill_check._subjects.interface import (
    Answer,
    Definition,
    Invocation,
    Runner,
    Word,
    split_options,
)

_FILES = ("tox.ini", "setup.cfg", "pyproject.toml", "tox.toml")
_KINDS = {"-e": "environment", "-m": "label", "-f": "factor"}
_INTERPRETER = re.compile(
    r"(py|pypy|cpython|jython|graalpy|rustpython|ironpython)(\d[\d.]*t?d?)?|[23]\.[\d.]+t?d?"
    r"|alpha|beta|rc\.\d+|\.pkg\w*"
)
_CONDITION = re.compile(r"(?m)^\s*([\w.!{},*? -]+?):(?:\s|$)")
_SUBSTITUTION = re.compile(r"\{(?:\[|\w+:)")
_PLUGIN_THAT_ADDS = re.compile(r"tox[-_](ansible|lsr|factor|matrix)")
_PYTHON_MINORS = (10, 20)
"""What an open range such as `3{12-}` reaches. tox raises the end with each Python."""
_MOST_NAMES = 10_000


def _parse(_: str, arguments: list[Word]) -> list[Invocation]:
    cited: dict[str, list[Word]] = {option: [] for option in _KINDS}
    file, current = "", ""
    for option, word in split_options(arguments, {*_KINDS, "-c", "--conf", "-x", "--override"}):
        if option == "--":
            break
        current = option or current
        if word is None:
            continue
        if option in ("-x", "--override") and re.search("env_?list|labels", word.text):
            return []
        if option in ("-c", "--conf"):
            file = word.text
        elif (option == "-e" or current in ("-m", "-f")) and not re.search(r"[{<\[$]", word.text):
            cited[current] += (
                word._replace(text=name[0], column=word.column + name.start())
                for name in re.finditer(r"[^,\s]+", word.text)
                if name[0] != "ALL"
            )
    return [Invocation(words, file=file, detail=_KINDS[option]) for option, words in cited.items()]


class _Configuration:
    def __init__(self, path: str, text: str) -> None:
        self._path = path
        self._text = text
        self._names: set[str] = set()
        self._factors: set[str] = set()
        """Those that combine freely."""
        self._labels: set[str] = set()
        self.doubt = ""
        if plugin := _PLUGIN_THAT_ADDS.search(text):
            self.doubt = f"the plugin {plugin[0]} adds environments"

    def read_ini(self, text: str) -> None:
        import configparser

        parser = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            parser.read_string(text)
        except configparser.Error as error:
            why = f"is not valid INI: {error.message.splitlines()[0]}"
            raise UnreadableError(self._path, why, getattr(error, "lineno", 1)) from None
        for title in parser.sections():
            settings = {k: re.sub(r"(?m)(^|\s)#.*", "", v) for k, v in parser[title].items()}
            if title in ("tox", "tox:tox"):
                self._list(self._expand(settings.get("env_list") or settings.get("envlist", "")))
                for line in settings.pop("labels", "").splitlines():
                    self._labels.add(line.partition("=")[0].strip())
            elif title.partition(":")[0] == "testenv":
                self._names.update(self._expand(title.partition(":")[2]))
            else:
                continue
            self._labels.update(re.findall(r"[\w.-]+", settings.get("labels", "")))
            for condition in _CONDITION.findall("\n".join(settings.values())):
                for name in self._expand(condition.replace("!", "")):
                    self._factors.update(name.split("-") if name not in self._names else ())

    def read_toml(self, table: dict[str, Any]) -> None:
        for entry in table.get("env_list", table.get("envlist", [])):
            self._list(self._entry(entry))
        self._names.update(table.get("env", {}))
        self._labels.update(table.get("labels", {}))
        bases = table.get("env_base", {})
        for name, base in bases.items():
            groups = base.get("factors", [])
            is_flat = all(isinstance(group, str) for group in groups)
            self._list(self._product([[name], *([groups] if is_flat else groups)]))
        for settings in (
            table.get("env_run_base", {}),
            *table.get("env", {}).values(),
            *bases.values(),
        ):
            self._labels.update(map(str, settings.get("labels", [])))

    def _list(self, names: list[str]) -> None:
        self._names.update(names)
        self._factors.update(factor for name in names for factor in name.split("-"))

    def _entry(self, entry: Any) -> list[str]:
        """Expand an item of a TOML list: a name, a product, a range or a labelled group."""
        match entry:
            case str():
                return self._expand(entry)
            case list():
                return [name for item in entry for name in self._entry(item)]
            case {"product": groups}:
                return self._product(groups)
            case {"prefix": prefix}:
                return [f"{prefix}{n}" for n in _span(entry.get("start"), entry.get("stop"))]
            case {"values": values}:
                return self._entry(values)
            case dict() if len(entry) == 1:
                return self._entry(*entry.values())
        self.doubt = f"{self._path} computes its list of environments"
        return []

    def _product(self, groups: list[Any]) -> list[str]:
        return self._limit(map("-".join, itertools.product(*map(self._entry, groups))))

    def _expand(self, text: str) -> list[str]:
        """Expand a generative list, such as `py3{11-13}-{a,b}, lint`."""
        if _SUBSTITUTION.search(text):
            self.doubt = f"{self._path} computes its list of environments"
        names: list[str] = []
        for item in re.findall(r"(?:\{[^{}]*\}|[^,\s{}])+", text):
            parts = map(_alternatives, re.split(r"[{}]", item), itertools.cycle((False, True)))
            names += self._limit(map("".join, itertools.product(*parts)))
        return names

    def _limit(self, names: Iterator[str]) -> list[str]:
        if len(found := list(itertools.islice(names, _MOST_NAMES))) == _MOST_NAMES:
            raise UnreadableError(self._path, f"reaches the limit of {_MOST_NAMES} environments")
        return found

    def definitions(self) -> list[Definition]:
        return [Definition(name, self._path, self._line(name)) for name in sorted(self._names)]

    def _line(self, name: str) -> int:
        """Neither parser keeps lines, so this is the name's section or else its first mention."""
        start = max(self._text.find(f"env{mark}{name}]") for mark in ":.")
        return self._text.count("\n", 0, max(start if start > 0 else self._text.find(name), 0)) + 1

    def judge(self, target: str, detail: Hashable) -> Answer:
        factors = target.split("-")
        if detail == "label":
            is_found = target in self._labels
        elif detail == "factor":
            known = self._factors.union(*(name.split("-") for name in self._names))
            is_found = {factor.lstrip("!") for factor in factors} <= known
        else:
            known = self._factors | self._names
            is_found = target in known or all(
                factor in known or _INTERPRETER.fullmatch(factor) for factor in factors
            )
        if is_found and target in self._names:
            return Answer(Verdict.EXISTS, f"defined at {self._path}:{self._line(target)}")
        if is_found:
            return Answer(Verdict.EXISTS, f"tox accepts that {detail} with {self._path}")
        if self.doubt:
            return Answer(Verdict.UNKNOWN, self.doubt)
        return Answer(Verdict.MISSING, f"no such {detail} in {self._path}")


def _alternatives(part: str, is_in_braces: bool) -> list[str]:
    found: list[str] = []
    for choice in map(str.strip, part.split(",")):
        ends = re.fullmatch(r"(\d{0,4})-(\d{0,4})", choice) if is_in_braces else None
        found += (
            map(str, _span(*(int(e) if e else None for e in ends.groups()))) if ends else [choice]
        )
    return found


def _span(start: int | None, stop: int | None) -> range:
    first = _PYTHON_MINORS[0] if start is None else start
    last = _PYTHON_MINORS[1] if stop is None else stop
    return range(min(first, last), max(first, last) + 1)[:_MOST_NAMES]


def _load(repository: Repository, path: str, folder: str) -> _Configuration | None:
    if repository.is_folder(path):
        files = filter(repository.exists, (join(path, name) for name in _FILES))
        return next(filter(None, (_load(repository, file, folder) for file in files)), None)
    text, name = repository.read(path), path.rpartition("/")[2]
    marker = {"setup.cfg": r"\[tox:tox\]", "pyproject.toml": r"tool\.tox\b|(?m:^tox\.)"}.get(name)
    if marker and not re.search(marker, text):
        return None
    found = _Configuration(path, text)
    if repository.exists(plugin := join(parent(path), "toxfile.py")) and re.search(
        "tox_extend_envs|tox_add_core_config", repository.read(plugin)
    ):
        found.doubt = f"{plugin} may add environments"
    if not name.endswith(".toml"):
        found.read_ini(text)
        return found
    import tomllib

    try:
        table = tomllib.loads(text)
        table = table.get("tool", {}).get("tox", None if marker else table)
        if table is None:
            return None
        if "legacy_tox_ini" in table:
            found.read_ini(table["legacy_tox_ini"])
        else:
            found.read_toml(table)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UnreadableError(path, f"is not valid TOML: {error}") from None
    except (TypeError, AttributeError):
        raise UnreadableError(path, "has a tox setting of the wrong type") from None
    return found


RUNNER = Runner(
    task_files=_FILES,
    parse=_parse,
    load=_load,
    searches_upwards=True,
    sample=re.compile(
        r"(?m)^\s*(\[(testenv|tox\]|tool\.tox|env[._])|env_?list *=|def tox_extend_envs)"
    ),
)

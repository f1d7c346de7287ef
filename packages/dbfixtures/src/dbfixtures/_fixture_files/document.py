"""YAML as a tree of uninterpreted text with line numbers, aliases and merge keys applied.

The tree is built from the parser's events, because ``yaml.compose`` recurses without a limit and
its C version overflows the stack. An alias shares its anchor's node, and each node knows how large
it is once expanded, so a file that would explode is refused before anything is expanded.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import yaml

MAX_ALIASED = 1_000_000
MAX_DEPTH = 100

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_STR_TAG = "tag:yaml.org,2002:str"


class LineError(Exception):
    """A fault found by code that knows the line but not the file."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"{line}: {problem}")


@dataclass(eq=False, slots=True)
class Scalar:
    line: int
    text: str
    plain: bool


class Entry(NamedTuple):
    key: Scalar
    value: Node


@dataclass(eq=False, slots=True)
class Sequence:
    line: int
    items: list[Node]


@dataclass(eq=False, slots=True)
class Mapping:
    line: int
    entries: dict[str, Entry]


Node = Scalar | Sequence | Mapping


class _Measured(NamedTuple):
    node: Node
    size: int = 1
    depth: int = 0


@dataclass
class _Open:
    """A collection whose end has not been reached."""

    start: yaml.CollectionStartEvent
    line: int
    children: list[_Measured] = field(default_factory=list)


def parse(content: bytes) -> Node:
    builder = _Builder()
    try:
        for event in yaml.parse(content, _LOADER):
            builder.add(event)
    except yaml.MarkedYAMLError as error:
        problem = f"bad YAML: {error.problem}"
        if error.context and error.context_mark:
            problem += f" ({error.context} from line {error.context_mark.line + 1})"
        line = error.problem_mark.line if error.problem_mark else 0
        if any(text.lstrip(b" ").startswith(b"\t") for text in content.splitlines()[line:][:1]):
            problem += "; indent with spaces, not tabs"
        raise LineError(line + 1, problem) from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise LineError(line, f"bad YAML: {error.reason}; save the file as UTF-8 text") from None
    if not builder.documents:
        raise LineError(1, "the file is empty")
    return builder.documents[0]


class _Builder:
    def __init__(self) -> None:
        self.documents: list[Node] = []
        self._open: list[_Open] = []
        self._anchors: dict[str | None, _Measured] = {}
        self._aliased = 0

    def add(self, event: yaml.Event) -> None:
        line = event.start_mark.line + 1 if event.start_mark else 1
        match event:
            case yaml.ScalarEvent(tag=tag) | yaml.CollectionStartEvent(tag=tag) if tag not in (
                None,
                _STR_TAG,
            ):
                tag = str(tag).replace("tag:yaml.org,2002:", "!!")
                raise LineError(line, f"remove the tag {tag}, or quote it if it is text")
            case yaml.ScalarEvent():
                # A lone "---" makes a document of nothing, which is no document to its author.
                if self._open or event.value or event.style:
                    scalar = Scalar(line, event.value, plain=not (event.style or event.tag))
                    self._attach(_Measured(scalar), event.anchor)
            case yaml.AliasEvent():
                self._attach(self._follow(event.anchor, line))
            case yaml.CollectionStartEvent():
                self._check_depth(1, line)
                self._open.append(_Open(event, line))
            case yaml.CollectionEndEvent():
                closed = self._open.pop()
                self._attach(_collection(closed), closed.start.anchor)

    def _attach(self, value: _Measured, anchor: str | None = None) -> None:
        if anchor:
            self._anchors[anchor] = value
        if self._open:
            self._open[-1].children.append(value)
        elif self.documents:
            raise LineError(value.node.line, "a second document; use a list, or a file for each")
        else:
            self.documents.append(value.node)

    def _follow(self, anchor: str | None, line: int) -> _Measured:
        if any(parent.start.anchor == anchor for parent in self._open):
            raise LineError(line, f"the alias *{anchor} is inside its own anchor, so it never ends")
        if anchor not in self._anchors:
            raise LineError(line, f"the alias *{anchor} has no anchor &{anchor} before it")
        value = self._anchors[anchor]
        self._aliased += value.size
        if self._aliased > MAX_ALIASED:
            raise LineError(line, f"aliases expand to more than {MAX_ALIASED:,} values")
        self._check_depth(value.depth, line)
        return value

    def _check_depth(self, added: int, line: int) -> None:
        if len(self._open) + added > MAX_DEPTH:
            raise LineError(line, f"nested more than {MAX_DEPTH} deep")


def _collection(closed: _Open) -> _Measured:
    nodes = [child.node for child in closed.children]
    is_mapping = isinstance(closed.start, yaml.MappingStartEvent)
    return _Measured(
        Mapping(closed.line, _entries(nodes)) if is_mapping else Sequence(closed.line, nodes),
        size=1 + sum(child.size for child in closed.children),
        depth=1 + max((child.depth for child in closed.children), default=0),
    )


def _entries(nodes: list[Node]) -> dict[str, Entry]:
    own: dict[str, Entry] = {}
    for key, value in zip(nodes[::2], nodes[1::2], strict=True):
        if not isinstance(key, Scalar):
            raise LineError(key.line, "a key cannot be a list or a mapping; quote it if it is text")
        if first := own.get(key.text):
            raise LineError(key.line, f"duplicate key {key.text!r}, first on line {first.key.line}")
        own[key.text] = Entry(key, value)
    if "<<" not in own or not own["<<"].key.plain:
        return own

    key, value = own.pop("<<")
    merged: dict[str, Entry] = {}
    for source in value.items if isinstance(value, Sequence) else [value]:
        if not isinstance(source, Mapping):
            raise LineError(key.line, "<< takes a mapping or a list of mappings")
        for text, entry in source.entries.items():
            merged.setdefault(text, entry)
    return merged | own

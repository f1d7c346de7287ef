"""make's functions that only turn text into text."""

import itertools
import posixpath
import re
from collections.abc import Callable, Iterable

from skill_check._subjects.runners.make.values import UNKNOWN, LimitError, stem_of

LONGEST_VALUE = 2_000_000


def checked(length: int) -> None:
    if length > LONGEST_VALUE:
        raise LimitError(f"a value grows past the limit of {LONGEST_VALUE:,} characters")


def _each(change: Callable[[str], str]) -> Callable[[str], str]:
    return lambda text: " ".join(filter(None, map(change, text.split())))


def _subst(old: str, new: str, text: str) -> str:
    if UNKNOWN in old:
        return UNKNOWN
    checked(text.count(old) * len(new) if old else 0)
    return text.replace(old, new) if old else text + new


def patsubst(pattern: str, replacement: str, text: str) -> str:
    def change(word: str) -> str:
        stem = stem_of(pattern, word)
        if stem is None and UNKNOWN in pattern + word and _might_match(pattern, word):
            stem = UNKNOWN
        if stem is None:
            return word
        return replacement.replace("%", stem, 1) if "%" in pattern else replacement

    checked(len(text.split()) * len(replacement))
    return _each(change)(text)


def _might_match(pattern: str, word: str) -> bool:
    """Nothing in their known beginnings or their known ends disagrees."""
    ours, theirs = re.split(f"[%{UNKNOWN}]", pattern), word.split(UNKNOWN)
    begins = ours[0].startswith(theirs[0]) or theirs[0].startswith(ours[0])
    return begins and (ours[-1].endswith(theirs[-1]) or theirs[-1].endswith(ours[-1]))


def _matcher(patterns: str) -> Callable[[str], bool]:
    literal = set(patterns.split())
    wild = [pattern for pattern in literal if "%" in pattern]
    return lambda word: word in literal or any(stem_of(p, word) is not None for p in wild)


def _filter(patterns: str, text: str) -> str:
    matches = _matcher(patterns)

    def kept(word: str) -> Iterable[str]:
        if word == UNKNOWN:  # It is now known to be one of these, and may still be absent.
            return (p.replace("%", UNKNOWN) if "%" in p else p + UNKNOWN for p in patterns.split())
        return [word] if matches(word) or UNKNOWN in patterns + word else []

    return " ".join(itertools.chain.from_iterable(map(kept, text.split())))


def _filter_out(patterns: str, text: str) -> str:
    matches = _matcher(patterns)
    return " ".join(word for word in text.split() if UNKNOWN in word or not matches(word))


def _affix(prefix: str, suffix: str, text: str) -> str:
    checked(len(text.split()) * len(prefix + suffix))
    return " ".join(f"{prefix}{word}{suffix}" for word in text.split())


def _wordlist(first: str, last: str, text: str) -> str:
    words = text.split()
    if not all(re.fullmatch(r"\s*[0-9]{1,9}\s*", number) for number in (first, last)):
        return UNKNOWN
    if UNKNOWN in words[: int(last)]:  # It may be any number of words.
        return UNKNOWN
    return " ".join(words[max(int(first), 1) - 1 : int(last)])


def _split_suffix(word: str) -> tuple[str, str]:
    match = re.search(r"\.[^./]*$", word)
    return (word[: match.start()], match[0]) if match else (word, "")


def _dir(word: str) -> str:
    if word.endswith(UNKNOWN):
        return f"{word}/"
    return word[: word.rfind("/") + 1] or "./"


def _findstring(needle: str, text: str) -> str:
    return UNKNOWN if UNKNOWN in needle + text else needle if needle in text else ""


def _join(left: str, right: str) -> str:
    return " ".join(map("".join, itertools.zip_longest(left.split(), right.split(), fillvalue="")))


FUNCTIONS: dict[str, tuple[int, Callable[..., str]]] = {
    "addprefix": (2, lambda prefix, text: _affix(prefix, "", text)),
    "addsuffix": (2, lambda suffix, text: _affix("", suffix, text)),
    "basename": (1, _each(lambda word: _split_suffix(word)[0])),
    "dir": (1, _each(_dir)),
    "filter": (2, _filter),
    "filter-out": (2, _filter_out),
    "findstring": (2, _findstring),
    "firstword": (1, lambda text: "".join(text.split()[:1])),
    "join": (2, _join),
    "lastword": (1, lambda text: "".join(text.split()[-1:])),
    "notdir": (1, _each(posixpath.basename)),
    "patsubst": (3, patsubst),
    "sort": (1, lambda text: " ".join(sorted(set(text.split())))),
    "strip": (1, _each(str)),
    "subst": (3, _subst),
    "suffix": (
        1,
        _each(lambda word: UNKNOWN if word.endswith(UNKNOWN) else _split_suffix(word)[1]),
    ),
    "word": (2, lambda number, text: _wordlist(number, number, text)),
    "wordlist": (3, _wordlist),
    "words": (1, lambda text: UNKNOWN if UNKNOWN in text else str(len(text.split()))),
    **dict.fromkeys(("error", "info", "warning"), (1, lambda _: "")),
    **dict.fromkeys(("file", "flavor", "guile", "intcmp", "let", "origin"), (1, lambda _: UNKNOWN)),
}
"""Each with its number of arguments. The last takes any further commas."""

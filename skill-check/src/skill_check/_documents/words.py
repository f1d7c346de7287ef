"""Splitting a snippet into shell words, each with its place.

This is a manual's shell, not a real one: it has prompts, output, `<placeholders>` and columns of
description, and a fault in one line must not swallow the next.
"""

import re
from collections.abc import Iterator

from skill_check._documents.snippets import Line, Snippet
from skill_check._subjects.interface import Word

_PROMPT = re.compile(
    r"\s*(?:\([\w.-]+\)\s*)?(?:(?:\[[^\]]+\]|[\w.-]+@[\w.-]+(?:[: ][^\s$#]*)? ?)[$#%]"
    r"|(?:~\S* ?)?[$%\u276f\u279c]|PS[^>]{0,80}>|[A-Z]:\\[^>]{0,80}>)(?:\s+|$)"
)
_WEAK_PROMPT = re.compile(r"\s*>\s+")
# Python before 3.11.5 mismatches a possessive group, `(?:...)*+`, so those are spelled atomic.
_TOKEN = re.compile(
    r"""(?P<comment>\#.*)
    |(?P<word>(?!\d*>|\d*<(?!\w[\w .|/-]{0,60}>))(?>(?:
        <\w[\w .|/-]{0,60}> | \$\((?>(?:[^()]|\([^()]*+\))*)\) | `[^`]*+` | \{[^{}\s]*+\}
        | \[[\w .|=/-]{1,60}\] | '[^']*+' | "(?>(?:[^"\\]|\\.)*)" | \\. | (?<=\w)['"]
        | [^\s|&;()<>'"\\]
    )+))
    |(?P<heredoc><<-?\s*['"]?(?P<end>\w+)['"]?)
    |(?P<redirection>(?:\d*|&)[<>]+&?\s*[^\s|&;()]*)
    |(?P<operator>&&|\|\||[|&;()])
    |(?P<quote>['"])""",
    re.X,
)
_QUOTING = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)""")


def logical_lines(snippet: Snippet) -> Iterator[list[Word]]:
    """In a block that has prompts, the other lines are output."""
    has_prompts = any(_PROMPT.match(line.text) for line in snippet.lines)
    words: list[Word] = []
    continued, skip_to = False, None
    for line in snippet.lines:
        if skip_to is not None:
            skip_to = None if skip_to.search(line.text) else skip_to
            continue
        prompt = _PROMPT.match(line.text) or (
            _WEAK_PROMPT.match(line.text) if continued or not has_prompts else None
        )
        if has_prompts and not prompt and not continued:
            continue
        rest = line.from_(prompt.end() if prompt else 0)
        more, skip_to = _split(rest)
        words += more
        open_ended = bool(more) and more[-1].is_operator and more[-1].text in ("&&", "||", "|")
        continued = snippet.is_span or open_ended or _ends_in_backslash(rest.text)
        if not continued:
            yield words
            words = []
    yield words


def _ends_in_backslash(text: str) -> bool:
    return text.rstrip().endswith("\\") and not re.search(r"(^|\s)#", text)


def _split(line: Line) -> tuple[list[Word], re.Pattern[str] | None]:
    """Return the words and, if a quotation or a heredoc stays open, what closes it."""
    words: list[Word] = []
    skip_to, last = None, 0
    for token in _TOKEN.finditer(line.text.rstrip().removesuffix("\\")):
        gap = bool(words) and line.text[last : token.start()] not in ("", " ")
        last, column = token.end(), line.column + token.start()
        if token["heredoc"]:
            skip_to = re.compile(rf"^[\s>]*{token['end']}\s*$")
        elif token["quote"]:
            return words, re.compile(token["quote"])
        elif token["operator"]:
            words.append(Word(token[0], line.number, column, is_operator=True))
        elif token["word"]:
            text = _QUOTING.sub(lambda part: part[part.lastindex or 0], token[0])
            start, end = column + (token[0][0] in "'\""), line.column + last
            words.append(Word(text, line.number, start, after_a_gap=gap, end=end))
    return words, skip_to

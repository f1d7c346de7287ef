"""What the sentence around a citation, and the one that introduces its list or block, say of it."""

import bisect
import functools
import re
from collections.abc import Sequence

from skill_check._documents.snippets import Snippet
from skill_check._subjects.mention import Tone

_REACH = 300
_CODE = re.compile(r"`+[^`]*`+|\]\([^()]*\)|\S*[/_]\S*\.\w+")
_STARTS_A_BLOCK = re.compile(r"[\s>]*([-*+]\s|\d+[.)]\s|\||#|```|~~~|$)")
_STANDS_ALONE = re.compile(r"[\s>]*(#|```|~~~|$)")
_ITEM = re.compile(r"(\s*)([-*+]\s|\d+[.)]\s|\|)")
_END_OF_SENTENCE = re.compile(r"(?<!e\.g)(?<!i\.e)(?<!\betc)[.!?;](?:\s|$)")

_GONE = (
    r"removed|deleted|renamed|moved|migrated|replaced|dropped|retired|gone|deprecated|obsolete"
    r"|legacy|former(ly)?|previous(ly)?|originally|used to (be|live)|no longer|supersede[ds]"
)
_MAKES = (
    r"creat(e[sd]?|ing)|generat(e[sd]?|ing)|writ(e|es|ten|ing)|sav(e[sd]?|ing)|outputs?|emits?"
    r"|produce[sd]?|(com|trans)pile[sd]|scaffold\w*|cached|download(s|ed)|install(s|ed)"
    r"|persist(s|ed)|(document|record|log)(?= [\w -]{1,40} in\W*$)"
)
_READS = r"see|edit|update|modify|run|use|using|read|from|via|by|check|lives?|defined|(is|are) in"
_NEAR = rf"(\W+(?!({_READS})\b)\w+){{0,7}}\W*$"
"""A verb is about the path only if it is close, and if no verb of reading comes between."""
_THEIRS = (
    r"(your|their|user's)( own)?( [\w-]+)? (projects?|apps?|applications?|repo\w*|codebase"
    r"|workspace|home|site|agent|plugin|extension)"
    r"|(that|another|other|separate|upstream) (repo\w*|project)"
)
_NEVER = "(?!)"
_TONES = {
    Tone.DENIED: (
        rf"\b({_GONE}|replaces|the old|wrong|bad|still contains|prior to)\b|\u274c"
        r"|\b(before|until) (version |v)?\d|\b(version |v)\d.*\b(was|were|had|kept|used|lived)\b"
        r"|\b(no|not( an?| in)?|avoid|instead of|rather than|without( an?)?)\W*$|\bno \w+\W*$"
        r"|(\bnever|\bnot|n't|\bavoid) (us|(re)?creat|add|import|hav|look)\w*(\W+\w+){0,2}\W*$",
        rf"^(\W+\w+){{0,6}}\W+({_GONE})\b|(not|n't) (yet )?(exist|present|used)"
        r"|^\W*(\u2192|->)\W*$",
        rf"\b({_GONE}|wrong|bad|avoid)\b|^\W*before\W*$|\u274c",
    ),
    Tone.MADE: (
        rf"\b({_MAKES}|place|copy|store[sd]?|named|called|would)\b{_NEAR}",
        r"^(\W+\w+){0,3}\W+(created|generated|written|saved|produced)\b|\(new\b|\bNEW\b"
        r"|\b((git-?)?ignored|planned|future|todo|coming soon|will be|untracked|at runtime)\b",
        rf"\b({_MAKES}|will|propos\w+|planned|future|new files?)\b",
    ),
    Tone.ADDED: (rf"\b(add(s|ed|ing)?|put|will|new)\b(?!.*\bto\W*$){_NEAR}", _NEVER, _NEVER),
    Tone.OPTIONAL: (
        r"\b(if|optional(ly)?|whether|may|could|looks? for|checks? for|defaults? to)\b[^,:]{0,50}$"
        r"|\b(if|when) (it |one )?(is there|exists|present)",
        r"\b(if|when) (it|one|present|there|any|avail)|\boptional|2> ?/dev/null|\|\|",
        r"\b(optional(ly)?|looks? for|checks? for)\b",
    ),
    Tone.EXAMPLE: (
        r"\b(e\.?g|examples?|such as|like|for instance|say|suppose|imagine)\b",
        r"^\W*etc\b|for example",
        r"\b(e\.?g|examples?|such as|for instance|suppose|sample)\b",
    ),
    Tone.FOREIGN: (rf"\b({_THEIRS})\b|\byour\W*$", rf"\b({_THEIRS})\b", rf"\b({_THEIRS})\b"),
}
"""For each tone, its words before a citation, after it, and in what introduces its block."""

_PROPOSES = re.compile(
    r"(?i)(?<!^to )(?<!\. to )\b(add(ing)?|create|introduce|define|needs?)"
    r"( (an?|new|these|the following|two))+( [\w.-]+){0,2} (target|script|task|recipe|session)s?\b"
    r"|\b(propos(e[sd]?|al)|planned|future) (\w+ )?(target|script|task|recipe|command)s?\b"
    r"|^\W*(propos\w+|planned|future work|to ?do)\W*$|\b(we|i) (propose|suggest adding)\b"
)
_TO_BE_ADDED = re.compile(
    r"(?i)^\W*(\w+ ){0,2}(not (yet )?implemented|(will|would|could|should|to) be added|is planned"
    r"|planned\W*$|proposed\b)"
)
_ADDS_IT = re.compile(r"(?i)\b(add(ing)?|introduc(e|ing))( an?)?( new)?\W*$")
_SAYS_TO_RUN = re.compile(r"(?i)\b(run|execute|use|using|with|via)\b(\W+\w+){0,2}\W*$")
_ANOTHER_REPOSITORY = re.compile(
    r"(?i)\b(in|of|from) the (?!(same|main|cloned|git|local|entire|whole|forked|current|root)\b)"
    r"[\w`-]+ repo(sitory)?\b"
)
_DENIED_BEFORE = (
    r"(?i)\b(no(\s+such)?|not(\s+an?)?|n't\s+(have|define|provide)(\s+an?)?|no\s+longer(\s+\w+){0,2}"
    r"|(never|not|don't|avoid)(\s+(run|us|call|invok|try|add)\w*)|instead\s+of|rather\s+than"
    r"|formerly|previously|used\s+to\s+be|replace[sd]|renamed\s+from|the\s+(old|former|removed))"
    r"(\s+`+[^`]+`+,?(\s+(n?or|/))?)*[\s*_]*`+$"
)
_DENIED_AFTER = (
    r"(?i)`+[\s*_]*((target|command|script|session|recipe|task|file|folder|directory)s?\s+)?"
    r"((does|do|did)(\s+not|n't)\s+(yet\s+)?exist|no\s+longer|is\s+no\s+longer"
    r"|(is|was|were|are|has\s+been|have\s+been)\s+(now\s+)?(gone|removed|renamed|replaced|dropped)"
    r"|is(\s+not|n't)\s+(a\s+|yet\s+)?(defined|implemented|target|thing))"
)


class Sentences:
    def __init__(self, lines: Sequence[str], snippets: Sequence[Snippet]) -> None:
        self._lines = lines
        self._snippets = snippets
        self._introduction = functools.cache(self._read_introduction)

    def denies(self, snippet: Snippet) -> bool:
        """As in "there is no `make x`"."""
        if not snippet.is_span or snippet.folder:
            return False
        first, last = snippet.lines[0], snippet.lines[-1]
        above = self._lines[max(first.number - 2, 0) : first.number - 1]
        start, end = first.column - 1, last.column - 1 + len(last.text)
        before = [*above, self._lines[first.number - 1][max(start - 120, 0) : start]]
        after = [
            self._lines[last.number - 1][end : end + 120],
            *self._lines[last.number : last.number + 1],
        ]
        return bool(
            re.search(_DENIED_BEFORE, " ".join(before)[-120:])
            or re.match(_DENIED_AFTER, " ".join(after))
        )

    @functools.cached_property
    def speaks_of_the_readers_project(self) -> bool:
        return len(re.findall(rf"(?i)\b({_THEIRS})\b", "\n".join(self._lines))) >= 2

    def names_another_repository(self, line: int, column: int) -> bool:
        """As in "in the root of the tools repo"."""
        before, _, introduction = self._around(line, column)
        return bool(_ANOTHER_REPOSITORY.search(f"{introduction} {before}"))

    def is_heading(self, line: int) -> bool:
        return line not in self._blocks and self._line(line).startswith("#")

    def proposes(self, line: int, column: int) -> bool:
        """As in "add a target for each stage"."""
        before, after, introduction = self._around(line, column)
        if _TO_BE_ADDED.match(after):
            return True
        if _ADDS_IT.search(before):  # But "add `make lint` to your hook" cites it.
            return not re.match(r"(?i)\W*(to|in|into|as|before|after)\b(?! the makefile)", after)
        leads = [introduction, before]
        is_run = _SAYS_TO_RUN.search(before if before.strip(" -*|") else introduction)
        return not is_run and any(_PROPOSES.search(text.strip(" #*")) for text in leads)

    def tone(self, line: int, column: int) -> Tone:
        before, after, introduction = self._around(line, column)
        return _tone_of(before, 0) | _tone_of(after, 1) | _tone_of(introduction, 2)

    @functools.cached_property
    def _blocks(self) -> dict[int, Snippet]:
        return {line.number: s for s in self._snippets if not s.is_span for line in s.lines}

    def _around(self, line: int, column: int) -> tuple[str, str, str]:
        """Give the words before a place in its sentence, those after, and its introduction."""
        if block := self._blocks.get(line):
            return self._around_code(block, line, column)
        first = last = line
        while line - first < 5 and not _STARTS_A_BLOCK.match(self._line(first)):
            if _STANDS_ALONE.match(self._line(first - 1)):
                break
            first -= 1
        while not _STARTS_A_BLOCK.match(self._line(last + 1)) and last - line < 5:
            last += 1
        text = self._line(line)
        above = [other[-_REACH:] for other in self._lines[first - 1 : line - 1]]
        below = [other[:_REACH] for other in self._lines[line:last]]
        before = " ".join([*above, text[max(column - 1 - _REACH, 0) : column - 1]])
        after = " ".join([text[column - 1 : column + _REACH], *below])
        if self._is_in_a_span(line, column):
            before, after = before.rpartition("`")[0], after.partition("`")[2]
        else:
            after = after.partition(" ")[2]
        before = _END_OF_SENTENCE.split(_words(before[-_REACH:]))[-1]
        after = _END_OF_SENTENCE.split(_words(after[:_REACH]))[0]
        item = _ITEM.match(self._line(first))
        return before, after, self._introduction(first, len(item[1])) if item else ""

    @functools.cached_property
    def _spans(self) -> dict[int, list[tuple[int, int]]]:
        """Where the spans of each line start and end, in order."""
        found: dict[int, list[tuple[int, int]]] = {}
        for text, number, column in (p for s in self._snippets if s.is_span for p in s.lines):
            found.setdefault(number, []).append((column, column + len(text)))
        return found

    def _is_in_a_span(self, line: int, column: int) -> bool:
        spans = self._spans.get(line, [])
        index = bisect.bisect(spans, (column + 1, 0))
        return index > 0 and column < spans[index - 1][1]

    def _around_code(self, block: Snippet, line: int, column: int) -> tuple[str, str, str]:
        """The comment above the line comes before it, and the rest of its line after."""
        above = (self._line(n)[:_REACH] for n in range(line - 1, max(line - 5, block.start), -1))
        comment = ""
        for text in above:
            if not text.strip() or (comment := "".join(re.findall(r"^\s*#.*", text))):
                break
        remark = "".join(
            re.findall(r"\s(?:[\s#(\u2190]|2>|\|\|).*", self._line(line)[column : column + _REACH])
        )
        is_a_script = block.lines[0].text.startswith("#!")  # The reader is to save and adapt it.
        introduction = self._introduction(block.start, 0) + " example" * is_a_script
        return _words(comment), _words(remark), introduction

    def _read_introduction(self, line: int, indent: int) -> str:
        """Give the last sentence, or the heading, above the list or the block at this line."""
        is_list = line not in self._blocks and bool(_ITEM.match(self._line(line)))
        for number in range(line - 1, max(line - 60, 0), -1):
            text = self._line(number)
            item = _ITEM.match(text)
            is_sibling = len(item[1]) >= indent if item else text.startswith(" " * (indent + 1))
            if number in self._blocks or text.lstrip().startswith(("```", "~~~")):
                return ""
            if text.strip() and not (is_list and is_sibling):
                if not _STARTS_A_BLOCK.match(text):
                    text = f"{self._line(number - 1)} {text}"
                sentences = _END_OF_SENTENCE.split(_words(text[-_REACH:]))
                return next(filter(str.strip, reversed(sentences)), "")
        return ""

    def _line(self, number: int) -> str:
        return self._lines[number - 1] if 0 < number <= len(self._lines) else ""


@functools.lru_cache(1024)
def _tone_of(text: str, position: int) -> Tone:
    found = Tone.PLAIN
    for tone, patterns in _TONES.items() if text else ():
        if re.search(patterns[position], text, re.I):
            found |= tone
    return found


def _words(text: str) -> str:
    """Leave out code and paths, whose names say nothing about the sentence."""
    return _CODE.sub("`", text)

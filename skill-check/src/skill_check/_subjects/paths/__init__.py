"""Whether the repository has the files and folders that a document names."""

import functools
import posixpath
from collections.abc import Callable, Sequence

from skill_check._findings import Verdict
from skill_check._repository import Repository, join, parent
from skill_check._repository.audience import Audience, audience_of, is_in_a_site
from skill_check._repository.moves import Moves
from skill_check._subjects.interface import Answer
from skill_check._subjects.mention import Mention, Role, ToneOf
from skill_check._subjects.paths.anchors import Anchors
from skill_check._subjects.paths.evidence import Evidence, Witness
from skill_check._subjects.paths.respelling import respelled
from skill_check._subjects.paths.search import Found, Search
from skill_check._subjects.paths.weighing import Weight, weigh

NO_EVIDENCE = Answer(Verdict.UNKNOWN, "it is absent, and nothing shows that it should be there")
"""For an example, a generated file or another project's: nearly all the paths that are absent."""


class Paths:
    def __init__(
        self, repository: Repository, anchors_in: Callable[[str], list[str] | None]
    ) -> None:
        self._repository = repository
        self._moves = Moves(repository.history)
        self._anchors = functools.cache(lambda file: Anchors(file, anchors_in))

    def judge(
        self, names: Sequence[str], mentions: Sequence[Mention], tone_of: ToneOf
    ) -> list[Answer]:
        """Answer for each mention of a document. `names` are its path, and the links to it."""
        document = names[0]
        search = Search(self._repository, names, mentions)
        results = [search.find(mention) for mention in mentions]
        witness = Witness(self._repository, self._moves, document, mentions, results, tone_of)
        pairs = list(zip(mentions, results, strict=True))
        gathered = [None if found.exists else witness.evidence(m, found) for m, found in pairs]
        answers = []
        for (mention, found), e, weight in zip(
            pairs, gathered, weigh(mentions, gathered), strict=True
        ):
            if e and weight and not self._tells_of_the_move(mention, e, witness):
                answers.append(self._missing(document, mention, found, e, weight))
            elif places := found.places if found.exists else found.elsewhere:
                answers.append(self._inside(document, mention, places, tone_of))
            else:
                answers.append(NO_EVIDENCE)
        return answers

    def _tells_of_the_move(self, mention: Mention, evidence: Evidence, witness: Witness) -> bool:
        if not evidence.removed or mention.role is Role.LINK:
            return False
        new = self._moves.fate(evidence.removed).moved_to
        return witness.says_where_it_went(mention, new)

    def _inside(
        self, document: str, mention: Mention, places: Sequence[str], tone_of: ToneOf
    ) -> Answer:
        """Judge the anchor or the test that a mention names in a file that exists."""
        file = places[0]
        answer = None
        if mention.part.startswith("#"):
            in_a_site = is_in_a_site(self._repository, document)
            answer = self._anchors(file).judge(mention.part[1:], in_a_site=in_a_site)
        elif mention.part:
            from skill_check._subjects.paths import test_ids  # Few manuals name a test.

            answer = test_ids.judge(self._repository, places, mention.part)
            # With no package, Go's pattern is often only an example of how to run one test.
            if answer and (tone_of(mention) or not mention.written):
                answer = answer._replace(is_sure=False)
        if answer and audience_of(self._repository, document) < Audience.USERS:
            answer = answer._replace(is_sure=False)
        return answer or Answer(Verdict.EXISTS, f"found at {file}")

    def _missing(
        self, document: str, mention: Mention, found: Found, evidence: Evidence, weight: Weight
    ) -> Answer:
        old, suggestions = evidence.place, evidence.suggestions
        reason, new = f"there is no {old}", evidence.recased
        if evidence.removed:
            fate = self._moves.fate(old := evidence.removed)
            reason, suggestions = f"{old} {fate}", ()
            new = fate.moved_to if fate.is_certain else ""
        elif mention.role is Role.LINK and (meant := self._before_a_move(document, mention)):
            reason, suggestions = f"it led to {meant} until this document was moved", ()
            new = meant
        elif mention.role is Role.LINK and not mention.path.startswith("/"):
            home = f"/{parent(document)}"
            suggestions = tuple(posixpath.relpath(f"/{path}", home) for path in suggestions)
        is_sure = weight is Weight.STRONG
        replacement = respelled(mention, found, old, new) if is_sure else ""
        return Answer(Verdict.MISSING, reason, is_sure, False, suggestions, replacement)

    def _before_a_move(self, document: str, link: Mention) -> str:
        """Give the file that a link led to from the folder where its document used to be."""
        history = self._repository.history
        for old in history.ending_with(posixpath.basename(document))[:10]:
            meant = join(parent(old), link.path)
            could_be = self._repository.exists(meant) and self._moves.fate(old).moved_to == document
            if could_be and link.written in history.text_before(old, old):
                return meant
        return ""

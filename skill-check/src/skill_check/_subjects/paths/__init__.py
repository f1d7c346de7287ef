"""Whether the repository has the files and folders that a document names."""

from collections.abc import Callable, Sequence

from skill_check._findings import Verdict
from skill_check._repository import Repository
from skill_check._repository.audience import Audience, audience_of, is_in_a_site
from skill_check._subjects.interface import Answer
from skill_check._subjects.mention import Mention, ToneOf
from skill_check._subjects.paths import anchors
from skill_check._subjects.paths.evidence import Witness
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
        self._anchors_in = anchors_in

    def judge(
        self, names: Sequence[str], mentions: Sequence[Mention], tone_of: ToneOf
    ) -> list[Answer]:
        """Answer for each mention of a document. `names` are its path, and the links to it."""
        search = Search(self._repository, names, mentions)
        results = [search.find(mention) for mention in mentions]
        witness = Witness(self._repository, names[0], mentions, results, tone_of)
        answers = []
        for mention, found in zip(mentions, results, strict=True):
            answer = None if found.exists else self._absent(mention, found, witness)
            if not answer and (places := found.places if found.exists else found.elsewhere):
                answer = self._inside(names[0], mention, places, tone_of)
            answers.append(answer or NO_EVIDENCE)
        return answers

    def _inside(
        self, document: str, mention: Mention, places: Sequence[str], tone_of: ToneOf
    ) -> Answer:
        """Judge the anchor or the test that a mention names in a file that exists."""
        file = places[0]
        answer = None
        if mention.part.startswith("#"):
            in_a_site = is_in_a_site(self._repository, document)
            answer = anchors.judge(file, mention.part[1:], self._anchors_in, in_a_site=in_a_site)
        elif mention.part:
            from skill_check._subjects.paths import test_ids  # Few manuals name a test.

            answer = test_ids.judge(self._repository, places, mention.part)
            if answer and tone_of(mention):
                answer = answer._replace(is_sure=False)
        if answer and audience_of(document) is Audience.NOBODY:
            answer = answer._replace(is_sure=False)
        return answer or Answer(Verdict.EXISTS, f"found at {file}")

    def _absent(self, mention: Mention, found: Found, witness: Witness) -> Answer | None:
        evidence = witness.evidence(mention, found)
        if not evidence or (weight := weigh(mention, evidence)) is Weight.NONE:
            return None
        answer = Answer(Verdict.MISSING, "", is_sure=weight is Weight.STRONG)
        if evidence.removed:
            fate = self._repository.history.fate(evidence.removed)
            is_certain = fate.is_certain and answer.is_sure
            new = respelled(mention, found, evidence.removed, fate.moved_to) if is_certain else ""
            return answer._replace(reason=f"{evidence.removed} {fate}", replacement=new)
        new = respelled(mention, found, evidence.place, evidence.recased) if answer.is_sure else ""
        return answer._replace(
            reason=f"there is no {evidence.place}",
            suggestions=evidence.suggestions,
            replacement=new,
        )

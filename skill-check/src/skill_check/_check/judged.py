"""A citation, before the settings and the baseline have decided whether it fails."""

from typing import NamedTuple

from skill_check._findings import Citation, Edit


class Judged(NamedTuple):
    citation: Citation
    is_sure: bool = True
    edits: tuple[Edit, ...] = ()
    is_reported: bool = True
    """If not, it is an absent path that only the baseline hears of, in case it has an entry."""
    is_broken_link: bool = False
    """It is a link whose file is absent, whatever the evidence."""

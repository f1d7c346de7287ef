"""Telling from its text whether SQL leaves something in its session, such as a setting.

PostgreSQL shows nobody a session's custom settings, so the text is the only evidence.
A wrong match costs no more than a new connection.
"""

import re

_LASTING = re.compile(
    r"""
    (?: \A | ; | \*/ ) (?: \s | --.*\n )*  # A statement starts, perhaps after a comment.
    (?: SET (?! \s+ (?:LOCAL|TRANSACTION|CONSTRAINTS) \s )
      | RESET | DISCARD | LISTEN | UNLISTEN | PREPARE | DO (?! \s+ (?:NOTHING|NOT) \b )
    ) \b
    | \b WITH \s+ HOLD \b
    | \b set_config \s* \( (?! (?: [^()] | \( [^()]* \) )* , \s* true \s* \) )
    | \b setseed \s* \(
    """,
    re.IGNORECASE | re.VERBOSE,
)
_BEFORE_A_STATEMENT = re.compile(
    r"""
    \$ | \b (?:BEGIN|THEN|ELSE|LOOP) \b
    | \b EXECUTE [\s(]* (?: format \s* \( \s* )? E? '
    | ['"] (?= \S )  # Not before a space, as in 'UPDATE ' || name || ' SET n = 1'.
    """,
    re.IGNORECASE | re.VERBOSE,
)


def changes_its_session(statement: object) -> bool:
    """A statement that we do not have as text may be anything."""
    return not isinstance(statement, str) or _LASTING.search(statement) is not None


def changes_its_callers_session(definition: str) -> bool:
    """Judge a function by its CREATE statement."""
    return changes_its_session(_BEFORE_A_STATEMENT.sub(";", definition))

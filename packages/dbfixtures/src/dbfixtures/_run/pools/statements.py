"""Telling from its text whether SQL leaves something in its session, such as a setting.

PostgreSQL shows nobody a session's custom settings, and no server tells those that a pool has made
from those of a test. So the text is the only evidence.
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
_LASTING_IN_MYSQL = re.compile(
    r"""
    (?: \A | ; | \*/ | /\* M? ! \d* ) (?: \s | (?:--|\#) .*\n )*
    (?: SET (?! \s+ (?:TRANSACTION|STATEMENT) \s ) | USE | PREPARE | EXECUTE | HANDLER | CALL ) \b
    | @ [\w$.`'"]+ \s* := | \b INTO \s+ @
    """,
    re.IGNORECASE | re.VERBOSE,
)
# In a routine, a plain SET is for its own variables, unless it names one of the server's.
_LASTING_IN_A_ROUTINE = re.compile(
    r"""
    (?: \b SET | , ) \s* @ | @ [\w$.`'"]+ \s* := | \b INTO \s+ @ | \b PREPARE \b
    | \b EXECUTE \s+ IMMEDIATE \b
    | \b SET \s+ (?: SESSION | LOCAL | NAMES ) \s
    | \b SET \s+ (?:
        (?: sql | innodb | character_set | collation | transaction | tx | optimizer ) _ \w+
        | \w+ _ (?: checks | timeout | max_len ) | autocommit | time_zone | timestamp
    ) \s* =
    """,
    re.IGNORECASE | re.VERBOSE,
)


def changes_its_session(statement: object, *, is_mysql: bool = False) -> bool:
    """A statement that we do not have as text may be anything."""
    lasting = _LASTING_IN_MYSQL if is_mysql else _LASTING
    return not isinstance(statement, str) or lasting.search(statement) is not None


def changes_its_callers_mysql_session(definition: str) -> bool:
    return _LASTING_IN_A_ROUTINE.search(definition) is not None


def changes_its_callers_session(definition: str) -> bool:
    """Judge a function by its CREATE statement."""
    return changes_its_session(_BEFORE_A_STATEMENT.sub(";", definition))

"""Redaction. Events pass through it on their way in, and logs and spans are made from events."""

import functools
import logging
import re
import traceback
from collections.abc import Iterator
from typing import Any

from devstack import Layer
from devstack.agent._json import plain
from devstack.agent._settings import AgentConfig, AuditConfig

log = logging.getLogger("devstack.agent")

REDACTED = "[redacted]"
_SHORTEST_ECHO = 4
"""A shorter secret is not looked for in other text, where it would match by chance."""

_KEYS = (
    *("access key", "api key", "private key", "secret key", "authorization", "cookie"),
    *("credential", "credentials", "passphrase", "passwd", "password", "secret", "token"),
)

# Each takes linear time: it starts only at the start of a word, or its repeats are bounded.
_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,50}-----|\Z)",
        r"(?i)\bbearer (?P<secret>[\w.~+/=-]{12,})",
        r"(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*",
        r"(?<![\w-])(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|AIza)[\w-]{16,}",
        r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
        r"://[^\s/:@]{0,256}:(?P<secret>[^\s/]{1,256})@",
    )
]
_ASSIGNED = (
    r"""\\?["']?[ \t]{0,3}[:=][ \t]{0,3}"""
    r"""(?P<secret>\\?"(?:[^"\\]|\\.)*"?|'[^']*'?|(?:basic |bearer )?[^\s&,;"']+)"""
)


class Audit:
    def __init__(self, settings: AuditConfig) -> None:
        self._secret_key, assignment = _key_patterns(settings.keys)
        self._patterns = [assignment, *_PATTERNS, *settings.patterns]
        self._hidden: set[str] = set()

    def hide(self, secret: str) -> None:
        """Redact this very text from now on, wherever it appears."""
        self._hidden.add(secret)

    def redact(self, value: Any) -> Any:
        """Return a JSON copy without secrets. What is under a secret key goes from all its text."""
        value = plain(value)
        echoes = {*self._hidden, *self._secrets_in(value, under_secret_key=False)}
        longest_first = sorted(echoes, key=len, reverse=True)
        return self._clean(value, [echo for echo in longest_first if len(echo) >= _SHORTEST_ECHO])

    def log_crash(self, what: str, error: BaseException, *, beside: Any = None) -> None:
        """Log a traceback. `beside` is data whose secrets it may repeat."""
        try:
            text, _ = self.redact(["".join(traceback.format_exception(error)), beside])
        except Exception:
            text = "(its traceback could not be redacted)"
        log.warning("%s\n%s", what, text)

    def _secrets_in(self, value: Any, *, under_secret_key: bool) -> Iterator[str]:
        if isinstance(value, dict):
            for key, item in value.items():
                secret = under_secret_key or bool(self._secret_key.search(key))
                yield from self._secrets_in(item, under_secret_key=secret)
        elif isinstance(value, list):
            for item in value:
                yield from self._secrets_in(item, under_secret_key=under_secret_key)
        elif under_secret_key and isinstance(value, str):
            yield value

    def _clean(self, value: Any, echoes: list[str]) -> Any:
        if isinstance(value, dict):
            return {
                self._clean(key, []): (
                    REDACTED if self._secret_key.search(key) else self._clean(item, echoes)
                )
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._clean(item, echoes) for item in value]
        if isinstance(value, str):
            for echo in echoes:
                value = value.replace(echo, REDACTED)
            for pattern in self._patterns:
                value = pattern.sub(_blank, value)
        return value


def without(secret: str | None, value: Any) -> Any:
    """Take one secret out of a JSON value, and change nothing else."""
    if secret and isinstance(value, dict):
        return {without(secret, key): without(secret, item) for key, item in value.items()}
    if secret and isinstance(value, list):
        return [without(secret, item) for item in value]
    return value.replace(secret, REDACTED) if secret and isinstance(value, str) else value


@functools.cache
def _key_patterns(more: tuple[str, ...]) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Match a name that ends in a secret key however it is spelt, and that name with a value."""
    keys = "|".join("[ _.-]?".join(re.findall(r"[^\W_]+", key)) for key in (*_KEYS, *more))
    return re.compile(f"(?:{keys})$", re.I), re.compile(f"(?:{keys}){_ASSIGNED}", re.I)


def _blank(match: re.Match[str]) -> str:
    start, end = match.span("secret" if match.groupdict().get("secret") else 0)
    text = match.string
    return text[match.start() : start] + REDACTED + text[end : match.end()] if match[0] else ""


async def _open(config: AgentConfig) -> Audit:
    return Audit(config.audit)


audit = Layer("audit", _open)

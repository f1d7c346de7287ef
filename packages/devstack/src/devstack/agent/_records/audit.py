"""Redaction. Events pass through it on their way in, and logs and spans are made from events."""

import functools
import json
import logging
import re
import traceback
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote_plus

from devstack import Layer
from devstack.agent._base.json import plain
from devstack.agent._base.settings import AgentConfig, AuditConfig

log = logging.getLogger("devstack.agent")

REDACTED = "[redacted]"
_SHORTEST_ECHO = 4
"""A shorter secret is not looked for in other text, where it would match by chance."""
_PLACEHOLDER = re.compile(r"[A-Za-z]{,7}")
"""Such as "test" or "ollama", given as the key of a server that needs none."""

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
        """Redact this very text from now on, wherever it appears, unless it is a placeholder."""
        if not _PLACEHOLDER.fullmatch(secret):
            self._hidden.add(secret)

    def hide_secrets_of(self, value: Any) -> None:
        """Hide whatever is under a secret key."""
        for secret in self._secrets_in(value, under_secret_key=False):
            self.hide(secret)

    def redact(self, value: Any) -> Any:
        """Return a JSON copy without secrets. What is under a secret key goes from all its text."""
        value = plain(value)
        secrets = {*self._hidden, *self._secrets_in(value, under_secret_key=False)}
        echoes = {echo for s in secrets if len(s) >= _SHORTEST_ECHO for echo in _spellings(s)}
        return self._clean(value, sorted(echoes, key=len, reverse=True))

    def redact_text(self, text: str, *, beside: Any) -> str:
        """Redact a text that may repeat the secrets of the data `beside`."""
        try:
            return str(self.redact([text, beside])[0])
        except Exception:
            return "(it could not be redacted)"

    def log_crash(self, what: str, error: BaseException, *, beside: Any = None) -> None:
        """Log a traceback. `beside` is data whose secrets it may repeat."""
        text = "".join(traceback.format_exception(error))
        log.warning("%s\n%s", what, self.redact_text(text, beside=beside))

    def _secrets_in(self, value: Any, *, under_secret_key: bool) -> Iterator[str]:
        if isinstance(value, dict):
            for key, item in value.items():
                secret = under_secret_key or bool(self._secret_key.search(key))
                yield from self._secrets_in(item, under_secret_key=secret)
        elif isinstance(value, list):
            for item in value:
                yield from self._secrets_in(item, under_secret_key=under_secret_key)
        elif under_secret_key and type(value) in (str, int):
            yield str(value)

    def _clean(self, value: Any, echoes: list[str]) -> Any:
        if isinstance(value, dict):
            return {
                self._clean(key, list(self._hidden)): (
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


def _spellings(secret: str) -> set[str]:
    """An error often quotes a value by its repr, as JSON or in a URL."""
    in_url = quote_plus(secret, errors="replace")
    quoted = repr(secret)[1:-1], json.dumps(secret)[1:-1], in_url, in_url.replace("+", "%20")
    return {secret, *quoted}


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

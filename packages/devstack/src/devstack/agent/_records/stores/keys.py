"""The keys that encrypt a state file's OAuth tokens, with AES-256-GCM.

A key is never in the state file's folder, so that a copy of that folder gives no token away. If
the config names none, one is made when the first token is stored.

An encrypted value is the key's id, a nonce and the ciphertext. Its place in the file is
authenticated with it, so it cannot be moved to another user or provider.
"""

import contextlib
import hmac
import logging
import os
import secrets
import tempfile
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from devstack import ConfigError
from devstack.agent._base.settings import StoreConfig, from_environment

log = logging.getLogger("devstack.agent")

_SHORTEST = 32
_ID, _NONCE = 8, 12
_SPARE_ROOT = Path("/var/tmp")


class _Key:
    def __init__(self, text: str) -> None:
        secret = os.fsencode(text)
        self.id = hmac.digest(secret, b"devstack key id", "sha256")[:_ID]
        self.cipher = AESGCM(hmac.digest(secret, b"devstack oauth tokens", "sha256"))


class Keys:
    """The first configured key encrypts. The others, and the default ones, only decrypt."""

    def __init__(self, settings: StoreConfig, state: Path | None) -> None:
        self._state = state
        self._source, named = _configured(settings, state) if state else ("", [])
        self.configured = bool(named)
        self._known = {key.id: key for key in named}
        self._current = named[0] if named else None
        self._lasts = True

    def __str__(self) -> str:
        if self.configured or self._state is None:
            return self._source
        return f"the default key ({next(iter(_places_for(self._state)), 'it has no place')})"

    def encrypt(self, value: bytes, place: str, *, must_last: bool = False) -> bytes:
        key, nonce = self._encrypting(), secrets.token_bytes(_NONCE)
        if not self._lasts:
            problem = f"there is no place for a key outside the folder of {self._state}"
            if must_last:
                raise ConfigError(f"state: {problem}. Nothing was changed. Set state.key_env")
            log.warning("%s, so a restart will end this sign-in. Set state.key_env", problem)
        return key.id + nonce + key.cipher.encrypt(nonce, value, place.encode())

    def decrypt(self, stored: bytes, place: str) -> bytes | None:
        """Return None if the key is not known, or if the value was changed or moved."""
        key_id, nonce, ciphertext = stored[:_ID], stored[_ID:][:_NONCE], stored[_ID + _NONCE :]
        if key_id not in self._known:
            found = filter(None, map(_read_default, _default_files()))
            self._known |= {key.id: key for key in found}
        try:
            return self._known[key_id].cipher.decrypt(nonce, ciphertext, place.encode())
        except (KeyError, InvalidTag, ValueError):
            return None

    def is_current(self, stored: bytes) -> bool:
        return stored.startswith(self._encrypting().id)

    def _encrypting(self) -> _Key:
        if self._current is None:
            made = map(_make_default, _places_for(self._state) if self._state else ())
            key = next(filter(None, made), None)
            self._lasts = key is not None or self._state is None
            self._current = key or _Key(secrets.token_hex(32))
            self._known[self._current.id] = self._current
        return self._current


def _configured(settings: StoreConfig, state: Path) -> tuple[str, list[_Key]]:
    if settings.key_env is not None:
        source, text = "state.key_env", from_environment(settings.key_env, "state.key_env")
    elif settings.key_file is not None:
        source, file = "state.key_file", settings.key_file.expanduser().resolve()
        if file.is_relative_to(state.parent):
            raise ConfigError(
                f"{source}: {file} is in the state file's folder, so a backup of that would "
                "carry the key. Move one of them, or use state.key_env"
            )
        try:
            text = file.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise ConfigError(f"{source}: {file} is not UTF-8; save it as UTF-8") from None
        except OSError as error:
            raise ConfigError(f"{source}: cannot read {file}: {error.strerror}") from None
    else:
        return "", []
    if min(map(len, text.split()), default=0) < _SHORTEST:
        raise ConfigError(
            f"{source}: a key is {_SHORTEST} or more random characters with no spaces. "
            "Make one with: openssl rand -hex 32"
        )
    return source, [_Key(word) for word in text.split()]


def _default_files() -> tuple[Path, Path, Path]:
    """Return the usual place of the default key, the one for temporary files, and a spare."""
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")  # noqa: PTH111
    own = Path(f"devstack-keys-{os.getuid()}", "state.key")
    return (
        Path(config, "devstack-keys", "state.key"),
        tempfile.gettempdir() / own,
        _SPARE_ROOT / own,
    )


def _places_for(state: Path) -> list[Path]:
    usual, temporary, spare = _default_files()
    # So that a test with a state file in the temporary folder leaves the home folder alone.
    first = temporary if state.is_relative_to(Path(tempfile.gettempdir()).resolve()) else usual
    places = [file.resolve() for file in (first, spare) if file.is_absolute()]
    return [file for file in places if not file.is_relative_to(state.parent)]


def _read_default(file: Path) -> _Key | None:
    """Another user could have put a key in a shared folder, so only this user's own is used."""
    with contextlib.suppress(OSError):
        if file.parent.stat().st_uid == file.stat().st_uid == os.getuid():
            text = os.fsdecode(file.read_bytes()).strip()
            return _Key(text) if len(text) >= _SHORTEST else None
    return None


def _make_default(file: Path) -> _Key | None:
    with contextlib.suppress(OSError):
        if not file.exists():
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Linked into place when whole, so that two runtimes which race get the same key.
            with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft:
                print(secrets.token_hex(32), file=draft, flush=True)
                os.fsync(draft.fileno())
                os.link(draft.name, file)
            folder = os.open(file.parent, os.O_RDONLY)
            try:
                os.fsync(folder)  # The key must be on the disk before a token that needs it.
            finally:
                os.close(folder)
            log.warning("made the key %s for OAuth tokens; keep it, or set state.key_env", file)
    return _read_default(file)

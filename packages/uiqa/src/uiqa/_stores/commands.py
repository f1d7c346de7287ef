"""The pair of commands, `state.save` and `state.restore`, for a store that uiqa cannot copy."""

import re
from pathlib import Path

from uiqa._config import Command, Config
from uiqa._errors import UiqaError
from uiqa._services.placeholders import fill_command
from uiqa._services.services import Services
from uiqa._stores.claims import Claims

_TIMEOUT = 600
_CLIENTS = re.compile(r"\b(pg_dump|pg_dumpall|mysqldump|mariadb-dump|mongodump|redis-cli)\b")
_CLIENT_VARIABLES = re.compile(r"PG(DATABASE|HOST|HOSTADDR|PORT|SERVICE)|MYSQL_(HOST|\w+_PORT)")


class Commands:
    def __init__(self, config: Config, services: Services) -> None:
        self._config = config
        self._services = services
        self.exist = config.state.save is not None
        # The commands say which store they mean in their words, or in the variables they read.
        words = repr((config.state.save, config.state.restore))
        self._variables = [
            name
            for name in sorted(services.environment())
            if re.search(rf"\$\{{?{re.escape(name)}\b", words) or _CLIENT_VARIABLES.fullmatch(name)
        ]
        values = {"PORT": "{port}", "UIQA_HOME": "{home}", **config.app.env}
        text = words + repr([values.get(name) for name in self._variables])
        text = text.replace("{port}", "{app.port}")
        self.named_services = {
            name
            for name, service in config.all_services.items()
            if service.command and (f"{{{name}.port}}" in text or f"{{{name}.url}}" in text)
        }
        self._is_private = "{home}" in text or bool(self.named_services)
        self.are_shared = self.exist and not (self._is_private or "{instance}" in text)
        """Whether each run of the app means the same store."""

    def claim(self, claims: Claims) -> None:
        if self._config.state.save is not None and not self._is_private:
            values = self._services.values() | {"state": "{state}"}
            words = fill_command("state.save", self._config.state.save, values)
            env = self._services.environment()
            identity = repr([*words, *(env.get(name) for name in self._variables)])
            # Another checkout reaches the same server, but a relative path is its own.
            claims.command(identity, beyond_project=bool(_CLIENTS.search(identity)))

    def save(self, folder: Path) -> None:
        folder.mkdir()
        self._run("state.save", self._config.state.save, folder)

    def restore(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)  # git keeps no empty folder.
        self._run("state.restore", self._config.state.restore, folder)

    def _run(self, key: str, command: Command | None, folder: Path) -> None:
        assert command is not None
        done = self._services.run_aside(key, command, _TIMEOUT, state=str(folder))
        if done.returncode:
            raise UiqaError(f"{key} exited with status {done.returncode}\n{done.stdout[-2000:]}")

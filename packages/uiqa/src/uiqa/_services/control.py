"""Our side of the control endpoint."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import urljoin

from uiqa._config import Service, key_of
from uiqa._control import PREFIX, PROTOCOL, TOKEN_HEADER
from uiqa._errors import UiqaError
from uiqa._services import http
from uiqa._services.services import Services

_TIMEOUT = 120


class ControlClient:
    """The endpoint of whichever service has one. With none, it serves no route."""

    def __init__(self, declared: Mapping[str, Service], services: Services) -> None:
        self._declared = [name for name, service in declared.items() if service.control]
        self._services = services
        self._url = ""
        self.service = self._declared[0] if self._declared else "app"
        self.drops_memory = False
        self.routes: list[str] = []
        self.databases: list[str] = []

    def discover(self) -> None:
        """A service that says `control = true` must answer. Otherwise the app may."""
        name = self.service
        self.routes, self.databases, self.drops_memory = [], [], False
        url = self._services.urls[name]
        if not (self._services.may_serve_control(name) and url.startswith("http")):
            return
        self._url = urljoin(url, PREFIX)
        try:
            health = self._ask("health", None, timeout=5)
            if health.get("uiqa") != PROTOCOL:
                raise UiqaError(f'{self._url}health does not answer with "uiqa": {PROTOCOL}')
        except UiqaError as error:
            if self._declared:
                raise UiqaError(f"{key_of(name)}.control: {error}") from None
        else:
            self.routes, self.databases = health.get("routes", []), health.get("databases", [])
            self.drops_memory = self.restores and bool(health.get("drops_memory", True))

    @property
    def restores(self) -> bool:
        return "db/restore" in self.routes

    def post(self, route: str, **fields: object) -> dict[str, Any]:
        if route not in self.routes:
            raise UiqaError(
                f"the app serves no {PREFIX}{route}. Mount uiqa.Control in its development "
                "entry point, with the hook for that"
            )
        return self._ask(route, json.dumps(fields).encode(), _TIMEOUT)

    def _ask(self, route: str, body: bytes | None, timeout: float) -> dict[str, Any]:
        headers = {TOKEN_HEADER: self._services.token, "Content-Type": "application/json"}
        try:
            status, content = http.request(self._url + route, timeout, body, headers)
        except OSError as error:
            raise UiqaError(f"{self._url}{route}: {error.strerror or error}") from None
        try:
            answer = dict(json.loads(content))
        except (ValueError, TypeError):
            raise UiqaError(f"{self._url}{route} answers {status}, with no JSON object") from None
        if status != 200:
            raise UiqaError(f"{PREFIX}{route} answers {status}: {answer.get('error', answer)}")
        return answer

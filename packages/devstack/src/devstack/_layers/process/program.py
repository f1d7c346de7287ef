"""What to run and as whom, and filling in its placeholders."""

import os
import pwd
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from devstack._common.warden.child import Job
from devstack._layers.process.child import GRACE_IF_ABANDONED
from devstack._layers.process.errors import ProcessError

MAIN = ""
"""The name of the port that a plain ``{port}`` stands for."""

_NAME = r"dir|port(?::[A-Za-z][\w-]*)?"
_PLACEHOLDER = re.compile(rf"\{{(\{{(?:{_NAME})\}})\}}|\{{({_NAME})\}}")


@dataclass(frozen=True)
class Program:
    title: str
    """How messages name it, such as "process 'worker'"."""
    argv: Sequence[str]
    env: Mapping[str, str | None]
    cwd: str | None
    fixed_ports: Mapping[str, int]
    user: str | int | None
    stop_signal: int
    start_timeout: float
    stop_timeout: float

    def port_names(self) -> list[str]:
        texts = filter(None, [*self.argv, *self.env.values(), self.cwd])
        used = (found[2] or "" for text in texts for found in _PLACEHOLDER.finditer(text))
        mentioned = (name.partition(":")[2] for name in used if name.startswith("port"))
        return sorted({*mentioned, *self.fixed_ports})

    def filled(self, folder: Path, ports: Mapping[str, int]) -> "Program":
        def replacement(found: re.Match[str]) -> str:
            escaped, name = found.groups()
            return escaped or str(folder if name == "dir" else ports[name.partition(":")[2]])

        def fill(text: str) -> str:
            return _PLACEHOLDER.sub(replacement, text)

        return replace(
            self,
            argv=[fill(argument) for argument in self.argv],
            env={name: value and fill(value) for name, value in self.env.items()},
            cwd=self.cwd and fill(self.cwd),
        )

    def account(self) -> pwd.struct_passwd | None:
        """Return the user to change to, if that is another than we are."""
        if self.user is None:
            return None
        try:
            found = (
                pwd.getpwnam(self.user) if isinstance(self.user, str) else pwd.getpwuid(self.user)
            )
        except KeyError:
            raise ProcessError(
                f"{self.title} cannot run as {self.user!r}: this machine has no such user"
            ) from None
        if found.pw_uid == os.geteuid():
            return None
        if os.geteuid() != 0:
            raise ProcessError(
                f"{self.title} cannot run as {self.user!r}, because only root can change user. "
                f"If any user but root will do, pass `user={self.user!r} if os.geteuid() == 0 "
                "else None`."
            )
        return found

    def environment(self, **defaults: str) -> dict[str, str]:
        # Unbuffered, or a Python program's log would lag.
        merged = {"PYTHONUNBUFFERED": "1", **os.environ, **defaults, **self.env}
        return {name: value for name, value in merged.items() if value is not None}

    def as_job(self, remove_if_abandoned: Path) -> Job:
        """Return the order for a warden. The placeholders must have been filled."""
        if self.cwd is not None and not Path(self.cwd).is_dir():
            raise ProcessError(f"{self.title} cannot start in {self.cwd!r}: no such folder")
        job = Job(
            self.argv,
            self.environment(),
            self.cwd,
            self.stop_timeout,
            GRACE_IF_ABANDONED,
            self.stop_signal,
            remove_if_abandoned=[str(remove_if_abandoned)],
        )
        if any("\0" in text for text in (*job.argv, *job.env, *job.env.values())):
            raise ProcessError(f"{self.title} has a NUL character in its argv or env")
        if (user := self.account()) is None:
            return job
        return replace(
            job,
            env=self.environment(HOME=user.pw_dir, USER=user.pw_name, LOGNAME=user.pw_name),
            user=(user.pw_uid, user.pw_gid),
            groups=os.getgrouplist(user.pw_name, user.pw_gid),
        )

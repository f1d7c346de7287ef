"""Skills, from folders in the Agent Skills format: a SKILL.md with a name and a description."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from devstack import ConfigError, Layer
from devstack.agent._base.settings import AgentConfig

_LARGEST = 1024 * 1024
_FRONT_MATTER = re.compile(r"\s*+---[ \t]*\n(.*?)^---[ \t]*$\n?(.*)", re.S | re.M)


@dataclass(frozen=True)
class Skill:
    """Instructions for one kind of request. A model reads the ``body`` only when it needs to."""

    name: str
    description: str
    body: str = field(default="", repr=False)


def directory(skills: Sequence[Skill], query: str, limit: int) -> tuple[Skill, ...]:
    """Return the skills that share the most words with the query. Ties keep their order."""
    asked = _words(query)
    ranked = sorted(skills, key=lambda s: -len(asked & _words(f"{s.name} {s.description}")))
    return tuple(ranked[:limit])


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]{3,}", text.casefold()))


def read(path: Path) -> Skill:
    import yaml

    try:
        if path.stat().st_size > _LARGEST:
            raise ConfigError(f"{path}: larger than the limit of 1 MiB")
        if not (parts := _FRONT_MATTER.fullmatch(path.read_text(encoding="utf-8-sig"))):
            raise ConfigError(f"{path}: it must begin with YAML front matter, between --- lines")
        # Every scalar stays text, so a skill named "no" or "1.10" keeps its name.
        lines_above = "\n" * parts.string.count("\n", 0, parts.start(1))  # For errors' numbers.
        front = yaml.load(lines_above + parts[1], yaml.BaseLoader)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not UTF-8; save it as UTF-8") from None
    except (yaml.YAMLError, RecursionError) as error:
        reason = str(error).replace('in "<unicode string>", ', "at ")
        raise ConfigError(f"{path}: its front matter is not valid YAML: {reason}") from None
    for key in ("name", "description"):
        if not (isinstance(front, dict) and isinstance(front.get(key), str) and front[key].strip()):
            raise ConfigError(f"{path}: its front matter needs a {key}")
    return Skill(front["name"].strip(), front["description"].strip(), parts[2].strip())


def _open(config: AgentConfig) -> list[Skill]:
    found: dict[str, tuple[Path, Skill]] = {}
    for folder in map(Path.expanduser, config.skills.folders):
        if not (paths := [*folder.glob("SKILL.md")] or sorted(folder.glob("*/SKILL.md"))):
            raise ConfigError(f"skills.folders: no SKILL.md in {folder}, or in a folder of it")
        for path in paths:
            skill = read(path)
            first, _ = found.setdefault(skill.name, (path, skill))
            if not first.samefile(path):
                raise ConfigError(f"{first} and {path} both name the skill {skill.name!r}")
    return [skill for _, skill in found.values()]


skills = Layer("skills", _open, when="skills.folders")

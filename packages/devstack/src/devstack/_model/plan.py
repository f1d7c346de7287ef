"""Deciding what a stack will hold, in which order, and why the rest is absent. Starts nothing."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Literal

from devstack._model.declarations import ConfigKey, Declaration, Layer, Slot, names_of
from devstack._model.errors import ConfigError, PlanError, note, suggest, unknown_layer


@dataclass(slots=True)
class Step:
    """What becomes of one layer."""

    name: str
    action: Literal["build", "override", "share", "absent"]
    needs: tuple[str, ...] = ()
    driver: str | None = None
    why: str | None = None
    _layer: Layer[Any] | None = field(default=None, repr=False)
    _value: Any = field(default=None, repr=False)

    def _remark(self) -> str:
        if self.action == "absent":
            return f"absent: {self.why}"
        remarks = [
            {"override": "overridden", "share": "shared"}.get(self.action),
            self.driver and f"driver {self.driver}",
            self.needs and f"needs {', '.join(self.needs)}",
        ]
        return "; ".join(remark for remark in remarks if remark)


@dataclass(frozen=True)
class Plan:
    """Every layer by name, each after the layers that it needs.

    A step has a ``name``, an ``action`` (build, override, share or absent), its ``needs``, its
    ``driver`` if it is a slot, and ``why`` if it is absent.
    """

    steps: Mapping[str, Step]

    def __str__(self) -> str:
        return table((step.name, step._remark()) for step in self.steps.values())

    def mermaid(self) -> str:
        """Return the plan as a Mermaid flowchart, with arrows from a layer to its needs."""
        nodes = {name: f"n{number}" for number, name in enumerate(self.steps)}
        lines = ["flowchart TD", "    classDef absent stroke-dasharray: 4 4,opacity:0.5"]
        for name, step in self.steps.items():
            note = step.driver if step.action == "build" else step.action
            label = _mermaid_text(name) + (f" ({_mermaid_text(note)})" if note else "")
            style = ":::absent" if step.action == "absent" else ""
            lines.append(f'    {nodes[name]}["{label}"]{style}')
            lines += [f"    {nodes[name]} --> {nodes[need]}" for need in step.needs]
        return "\n".join(lines)


def table(rows: Iterable[tuple[str, ...]]) -> str:
    cells = list(rows)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _mermaid_text(text: str) -> str:
    return "".join(c if c.isalnum() or c in " ._-" else f"#{ord(c)};" for c in text)


class Planner:
    def __init__(
        self,
        declared: Mapping[str, Declaration],
        config: object,
        *,
        skip: Collection[str],
        override: Mapping[str, Any],
        drivers: Mapping[str, str],
    ) -> None:
        self._declared = declared
        self._config = config
        self._skip = skip
        self._override = override
        self._drivers = drivers
        self._steps: dict[str, Step] = {}
        self._path: list[str] = []

    def plan(self, only: Collection[str] | None, shareable: Mapping[str, Step]) -> Plan:
        self._check_request(only or ())
        for name in self._declared if only is None else only:
            self._visit(name)
        if only is not None:
            self._keep_only(only)
        for name in self._override:
            self._visit(name)
        if shareable:
            self._share(shareable)
        return Plan(self._steps)

    def _check_request(self, only: Iterable[str]) -> None:
        for option, names in (("skip", self._skip), ("only", only), ("drivers", self._drivers)):
            for name in names:
                if name not in self._declared:
                    raise PlanError(f"{option}: {unknown_layer(name, self._declared)}")
        for name in self._override.keys() - self._declared.keys():
            # An override may also supply a need that the assembly leaves to its callers.
            if not any(name in _needs_of(layer) for layer in self._declared.values()):
                raise PlanError(f"override: {unknown_layer(name, self._declared)}")
        for name in self._drivers:
            if not isinstance(self._declared[name], Slot):
                raise PlanError(f"drivers: layer {name!r} is not a slot, so it has no drivers")
        for name in self._skip:
            if name in self._override:
                raise PlanError(f"layer {name!r} is both skipped and overridden; choose one")

    def _visit(self, name: str) -> Step:
        if name in self._steps:
            return self._steps[name]
        if name in self._path:
            cycle = [*self._path[self._path.index(name) :], name]
            raise PlanError(f"these layers need each other in a cycle: {' -> '.join(cycle)}")
        self._path.append(name)
        step = self._steps[name] = self._decide(name)
        self._path.pop()
        return step

    def _decide(self, name: str) -> Step:
        if name in self._override:
            return Step(name, "override", _value=self._override[name])
        if name in self._skip:
            return Step(name, "absent", why="skipped")
        layer, driver = self._declared[name], None
        if isinstance(layer, Slot):
            driver = self._choose_driver(layer)
            if driver is None:
                return Step(name, "absent", why="no driver is chosen")
            layer = layer.drivers.get(driver) or _installed_driver(layer, driver)

        needs, why = [], None
        for need, required in layer._needs.items():
            if need in self._declared or need in self._override:
                needs.append(need)
                if (reason := self._visit(need).why) and required:
                    why = why or f"needs {need!r}, which is absent: {reason}"
            elif required:
                raise PlanError(
                    f"layer {name!r} needs {need!r}, but {unknown_layer(need, self._declared)}"
                )
            elif need not in names_of(layer._options.get("optional", ())):
                self._check_spelling(name, layer, need)
        if layer._when is not None and not _is_set(self._read(layer._when, name)):
            detail = f" ({layer._when} is not set)" if isinstance(layer._when, str) else ""
            why = f"not configured{detail}"
        return Step(name, "absent" if why else "build", tuple(needs), driver, why, layer)

    def _check_spelling(self, name: str, layer: Layer[Any], parameter: str) -> None:
        """A misspelt optional need would keep its default for ever, and no test would notice."""
        others = self._declared.keys() - layer._needs.keys() - {name}
        if hint := suggest(parameter, others, cutoff=0.8):
            raise PlanError(
                f"layer {name!r} has the parameter {parameter!r}, which names no layer.{hint} "
                f"If it is right as it is, declare the layer with optional=[{parameter!r}]."
            )

    def _choose_driver(self, slot: Slot[Any]) -> str | None:
        chosen = self._drivers.get(slot.name)
        if chosen is None and slot._choose is not None:
            chosen = self._read(slot._choose, slot.name)
        return chosen or slot._default

    def _read(self, key: ConfigKey, layer: str) -> Any:
        if isinstance(key, str):
            return _look_up(self._config, key, layer)
        try:
            return key(self._config)
        except Exception as error:
            note(error, f"while planning layer {layer!r}")
            raise

    def _keep_only(self, only: Collection[str]) -> None:
        """Mark the rest absent, without consulting the config about layers never reached."""
        why = f"not needed by only={list(only)}"
        kept = set(only)
        for step in reversed(self._steps.values()):
            if step.action == "build" and step.name in kept:
                kept.update(step.needs)
            elif step.action == "build":
                step.action, step.why = "absent", why
        for name in self._declared:
            if name in self._skip or name in self._override:
                self._visit(name)
            self._steps.setdefault(name, Step(name, "absent", why=why))

    def _share(self, lent: Mapping[str, Step]) -> None:
        """Borrow each layer that another stack built just as this one would, needs and all."""

        def same(need: str) -> bool:
            ours, theirs = self._steps[need], lent[need]
            alike = ours.action == theirs.action != "build" and ours._value is theirs._value
            return alike or ours.action == "share"

        for step in self._steps.values():
            theirs = lent.get(step.name)
            if (
                step.action == "build"
                and theirs is not None
                and theirs.action in ("build", "share")
                and _same_recipe(step._layer, theirs._layer)
                and step.needs == theirs.needs
                and all(map(same, step.needs))
            ):
                step.action = "share"


def _needs_of(declaration: Declaration) -> list[str]:
    layers = declaration.drivers.values() if isinstance(declaration, Slot) else [declaration]
    return [need for layer in layers for need in layer._needs]


def _same_recipe(ours: Layer[Any] | None, theirs: Layer[Any] | None) -> bool:
    # By function, as a driver from an entry point is wrapped in a new layer for each plan.
    return ours is not None and theirs is not None and ours.function is theirs.function


def _is_set(value: object) -> bool:
    """Port 0 and an empty table are settings; None, False, "" and [] are not."""
    return value is not None and value is not False and value not in ("", [], ())


def _look_up(config: object, key: str, layer: str) -> Any:
    """Follow a dotted key. Only an object with fixed fields can tell a typo from an unset key."""
    value = config
    for part in key.split("."):
        if isinstance(value, Mapping):
            value = value.get(part)
        elif value is None or isinstance(value, SimpleNamespace) or hasattr(value, part):
            value = getattr(value, part, None)
        else:
            raise ConfigError(
                f"layer {layer!r} reads the config key {key!r}, but {type(value).__name__} has "
                f"no field {part!r}.{suggest(part, dir(value))}"
            )
    return value


def _installed_driver(slot: Slot[Any], driver: str) -> Layer[Any]:
    from importlib.metadata import entry_points  # Slow to import, and seldom needed.

    installed = entry_points(group=slot._entry_points)
    if driver not in installed.names:
        known = sorted({*slot.drivers, *installed.names})
        raise PlanError(
            f"slot {slot.name!r} has no driver {driver!r}.{suggest(str(driver), known)} "
            f"The known drivers are: {', '.join(known) or 'none'}."
        )
    try:
        loaded = installed[driver].load()
    except Exception as error:
        note(error, f"while loading driver {driver!r} of slot {slot.name!r}")
        raise
    return loaded if isinstance(loaded, Layer) else Layer(driver, loaded)

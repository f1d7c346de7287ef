"""Making a plan from the declarations, the config and what the caller asked for."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from devstack._model.declarations import (
    ConfigKey,
    Declaration,
    Layer,
    Recipe,
    Slot,
    choice_of,
    names_of,
    recipe_of,
)
from devstack._model.errors import ConfigError, PlanError, note, suggest, unknown_layer
from devstack._model.plan import Blueprint, Plan, Step


@dataclass
class Planner:
    declared: Mapping[str, Declaration]
    config: object
    skip: Collection[str]
    override: Mapping[str, Any]
    drivers: Mapping[str, str]
    _steps: dict[str, Step] = field(default_factory=dict)
    _recipes: dict[str, Recipe] = field(default_factory=dict)
    _path: list[str] = field(default_factory=list)

    def plan(self, only: Collection[str] | None, lender: Blueprint | None) -> Blueprint:
        self._check_request(only or ())
        for name in self.declared if only is None else only:
            self._visit(name)
        if only is not None:
            self._keep_only(only)
        for name in self.override:
            self._visit(name)
        if lender is not None:
            self._share(lender)
        return Blueprint(Plan(self._steps), self.config, self._recipes, self.override)

    def _check_request(self, only: Iterable[str]) -> None:
        for option, names in (("skip", self.skip), ("only", only), ("drivers", self.drivers)):
            for name in names:
                if name not in self.declared:
                    raise PlanError(f"{option}: {unknown_layer(name, self.declared)}")
        for name in self.override.keys() - self.declared.keys():
            # An override may also supply a need that the assembly leaves to its callers.
            if not any(name in _needs_of(layer) for layer in self.declared.values()):
                raise PlanError(f"override: {unknown_layer(name, self.declared)}")
        for name in self.drivers:
            if not isinstance(self.declared[name], Slot):
                raise PlanError(f"drivers: layer {name!r} is not a slot, so it has no drivers")
        for name in self.skip:
            if name in self.override:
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
        if name in self.override:
            return Step(name, "override")
        if name in self.skip:
            return Step(name, "absent", why="skipped")
        layer, driver = self.declared[name], None
        if isinstance(layer, Slot):
            driver = self._choose_driver(layer)
            if driver is None:
                return Step(name, "absent", why="no driver is chosen")
            layer = layer.drivers.get(driver) or _installed_driver(layer, driver)

        recipe = self._recipes[name] = recipe_of(layer)
        needs, why = [], None
        for need, required in recipe.needs.items():
            if need in self.declared or need in self.override:
                needs.append(need)
                if (reason := self._visit(need).why) and required:
                    why = why or f"needs {need!r}, which is absent: {reason}"
            elif required:
                raise PlanError(
                    f"layer {name!r} needs {need!r}, but {unknown_layer(need, self.declared)}"
                )
            elif need not in names_of(recipe.options.get("optional", ())):
                self._check_spelling(name, recipe, need)
        if (when := recipe.options.get("when")) is not None and not _is_set(self._read(when, name)):
            detail = f" ({when} is not set)" if isinstance(when, str) else ""
            why = f"not configured{detail}"
        return Step(name, "absent" if why else "build", tuple(needs), driver, why)

    def _check_spelling(self, name: str, recipe: Recipe, parameter: str) -> None:
        """A misspelt optional need would keep its default for ever, and no test would notice."""
        others = self.declared.keys() - recipe.needs.keys() - {name}
        if hint := suggest(parameter, others, cutoff=0.8):
            raise PlanError(
                f"layer {name!r} has the parameter {parameter!r}, which names no layer.{hint} "
                f"If it is right as it is, declare the layer with optional=[{parameter!r}]."
            )

    def _choose_driver(self, slot: Slot[Any]) -> str | None:
        chosen, choice = self.drivers.get(slot.name), choice_of(slot)
        if chosen is None and choice["choose"] is not None:
            chosen = self._read(choice["choose"], slot.name)
        return chosen or choice["default"]

    def _read(self, key: ConfigKey, layer: str) -> Any:
        if isinstance(key, str):
            return _look_up(self.config, key, layer)
        try:
            return key(self.config)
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
        for name in self.declared:
            if name in self.skip or name in self.override:
                self._visit(name)
            self._steps.setdefault(name, Step(name, "absent", why=why))

    def _share(self, lender: Blueprint) -> None:
        """Borrow each layer that another stack built just as this one would, needs and all."""
        lent = lender.plan.steps

        def same(need: str) -> bool:
            ours, theirs = self._steps[need], lent[need]
            same_value = self.override.get(need) is lender.overrides.get(need)
            alike = ours.action == theirs.action != "build" and same_value
            return alike or ours.action == "share"

        for step in self._steps.values():
            theirs = lent.get(step.name)
            if (
                step.action == "build"
                and theirs is not None
                and theirs.action in ("build", "share")
                # By function, as each plan wraps a driver from an entry point in a new layer.
                and self._recipes[step.name].function is lender.recipes[step.name].function
                and step.needs == theirs.needs
                and all(map(same, step.needs))
            ):
                step.action = "share"


def _needs_of(declaration: Declaration) -> list[str]:
    layers = declaration.drivers.values() if isinstance(declaration, Slot) else [declaration]
    return [need for layer in layers for need in recipe_of(layer).needs]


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

    installed = entry_points(group=choice_of(slot)["entry_points"])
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

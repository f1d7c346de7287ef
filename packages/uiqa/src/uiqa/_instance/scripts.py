"""Running a user's JavaScript in the page, with a limit on how long it may keep us waiting."""

import json
from collections.abc import Sequence
from typing import Any

from playwright.sync_api import Page

from uiqa._errors import CheckError

_BOUNDED = """async ([input, milliseconds]) => {
  const {setTimeout, clearTimeout} = globalThis.__uiqaIdle ?? globalThis; // Its clock may be fake.
  let timer;
  const late = new Promise((resolve) => (timer = setTimeout(resolve, milliseconds, {late: true})));
  const outcome = (async () => (%s)(input))().then(
    (value) => ({value}),
    (error) => ({error: error instanceof Object && !(error instanceof Error)
      ? JSON.stringify(error) : String(error)}),
  );
  return Promise.race([outcome, late]).finally(() => clearTimeout(timer));
}"""
# As in Playwright's own `evaluate`, an expression that gives a function has it called.
_EVALUATE = """(source) => {
  const value = globalThis.eval(source);
  return typeof value === "function" ? value() : value;
}"""
_CALL = """(input) => {
  const [path, args] = JSON.parse(input);
  const names = path.split(".");
  const holder = names.slice(0, -1).reduce((object, name) => object?.[name], globalThis);
  if (typeof holder?.[names.at(-1)] !== "function") throw `the page has no function ${path}`;
  return holder[names.at(-1)](...args);
}"""


def evaluate(page: Page, expression: str, seconds: float) -> Any:
    return _run(page, _EVALUATE, expression, seconds, "the script")


def call(page: Page, method: str, args: Sequence[Any], seconds: float) -> Any:
    __tracebackhide__ = True
    return _run(page, _CALL, json.dumps([method, args]), seconds, method)


def _run(page: Page, function: str, argument: str, seconds: float, what: str) -> Any:
    __tracebackhide__ = True
    outcome = page.evaluate(_BOUNDED % function, [argument, seconds * 1000])
    if "late" in outcome:
        raise CheckError(f"{what} did not answer in {seconds:g} s")
    if "error" in outcome:
        raise CheckError(f"{what} failed: {outcome['error']}")
    return outcome.get("value")

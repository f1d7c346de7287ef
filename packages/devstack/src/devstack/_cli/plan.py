"""`devstack plan`."""

import argparse
import dataclasses
import json
from collections.abc import Sequence

from devstack._cli import target

SUMMARY = "show the order, drivers and skips, and start nothing"
EXAMPLES = ["plan shop.stack:app --skip cache --mermaid"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    target.add_arguments(parser)
    target.add_names(parser, "--only", "keep only these layers and their needs")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON")
    formats.add_argument("--mermaid", action="store_true", help="print a Mermaid flowchart")


def run(arguments: argparse.Namespace, argv: Sequence[str]) -> int:
    plan = target.assemble(target.load(arguments.target), arguments).plan
    if arguments.json:
        print(json.dumps({"layers": list(map(dataclasses.asdict, plan.steps.values()))}, indent=2))
    else:
        print(plan.mermaid() if arguments.mermaid else plan)
    return 0

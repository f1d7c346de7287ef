"""skill-check beside ctxlint. Exits with 1 if a target is missed.

Give a folder of checkouts to measure those, and to rename their targets. Without one, a generated
repository stands in.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import skill_check
from skill_check._repository import Repository

OURS = [Path(sys.executable).with_name("skill-check")]
PEER = [Path(os.environ["NODE_PEERS"], "ctxlint"), "--checks", "commands,paths"]
PEER += ["--config", Path(__file__).with_name("ctxlint.json")]
LONGEST = 10
"""ctxlint can take minutes. It is stopped after this many seconds, which count as its time."""
PARAGRAPH = (
    "Some prose about the project, with `code`, *emphasis* and a [link](https://example.com).\n\n"
)


def generate(folder, documents):
    (folder / ".git").mkdir(parents=True)
    (folder / "Makefile").write_text("".join(f"task-{n}:\n\techo {n}\n" for n in range(100)))
    (folder / "src").mkdir()
    (folder / "src/app.py").touch()
    for n in range(documents):
        file = folder / (f"docs/{n % 20}/page-{n}.md" if n else "AGENTS.md")
        file.parent.mkdir(parents=True, exist_ok=True)
        commands = f"Run `make task-{n % 100}`:\n\n```sh\nmake task-1 && make tusk-2\n```\n"
        file.write_text(PARAGRAPH * 40 + commands + f"See `src/app.py` and `src/gone_{n}.py`.\n")
    return folder


def seconds(*runs):
    """The median of three runs of each command, in turn. One that is stopped is not run again."""

    def once(command, folder):
        began = time.perf_counter()
        try:
            done = subprocess.run(
                [*command, folder],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=LONGEST if command is PEER else None,
            )
        except subprocess.TimeoutExpired:
            return LONGEST
        assert done.returncode in (0, 1), (command, folder, done.stderr)
        return time.perf_counter() - began

    rounds = [[once(*run) for run in runs]]
    for _ in range(2):
        pairs = zip(runs, rounds[0], strict=True)
        rounds.append([first if first == LONGEST else once(*run) for run, first in pairs])
    return map(statistics.median, zip(*rounds, strict=True))


def commands(checkout):
    return skill_check.check(checkout, kinds=["command"]).citations


def renames(checkout):
    """Rename each documented target that has a rule of its own, and say what comes of it."""
    cited = commands(checkout)
    defined = (c for c in cited if c.runner == "make" and c.reason.startswith("defined at"))
    read = Repository.read
    for target, file in sorted({(c.target, c.reason.split()[-1].split(":")[0]) for c in defined}):
        whole_word = re.compile(rf"(?<![\w./-]){re.escape(target)}(?![\w./-])")

        def edited(self, path, file=file, whole_word=whole_word):
            text = read(self, path)
            return whole_word.sub(r"\g<0>-renamed", text) if path == file else text

        if whole_word.search((checkout / file).read_text(errors="replace")):
            with mock.patch.object(Repository, "read", edited):
                after = [c for c in commands(checkout) if c.target == target]
            yield outcome(after)


def outcome(citations):
    if any(c.fails for c in citations):
        return "caught"
    if any(c.verdict == "exists" for c in citations):
        return "still works"
    if any(re.search("catch-all|is absent", c.reason) for c in citations):
        return "catch-all or absent include"
    return "warning" if any(c.verdict != "unknown" for c in citations) else "unknown"


def main():
    checkouts = sorted(Path(sys.argv[1]).iterdir()) if sys.argv[1:] else []
    with tempfile.TemporaryDirectory() as name:
        small, large = generate(Path(name, "small"), 100), generate(Path(name, "large"), 1000)
        pairs = [list(seconds((OURS, c), (PEER, c))) for c in checkouts or [small]]
        few, many = seconds((OURS, small), (OURS, large))
    ours, peer = map(statistics.median, zip(*pairs, strict=True))
    print(f"Median repository: {ours:.3f} s, ctxlint {peer:.3f} s: {ours / peer:.2f} (under 0.5)")
    slower = sum(mine > theirs for mine, theirs in pairs)
    print(f"Slowest: {max(pairs)[0]:.2f} s. Slower than ctxlint on {slower} of {len(pairs)}")
    print(f"100 documents {few:.2f} s, 1,000 {many:.2f} s: {many / few:.1f}x (at most 10)")
    met = ours / peer < 0.5 and many / few <= 10
    if counts := Counter(result for checkout in checkouts for result in renames(checkout)):
        share = counts["caught"] / (counts["caught"] + counts["warning"] + counts["unknown"])
        print(f"Renamed targets: {dict(counts)}: {share:.2f} caught (at least 0.9)")
        met &= share >= 0.9
    sys.exit(0 if met else "A target was missed.")


if __name__ == "__main__":
    main()

import random
import subprocess

import pytest

NAMES = ["a", "b", "ab", "a b", "#a", "a.md", "b.md"]
PARTS = [*NAMES, "*", "**", "a*", "*.md", "?.md", "[ab]", "[a-b].md", "[!a]", r"\#a", r"a\ b"]


@pytest.mark.parametrize("seed", range(100))
def test_the_documents_that_are_read_are_those_that_git_would_add(repo, program, seed):
    git = program("git")
    rng = random.Random(seed)

    def pattern():
        path = "/".join(rng.choices(PARTS, k=rng.choice([1, 1, 2, 3])))
        return rng.choice(["", "", "/"]) + path + rng.choice(["", "", "/", " "])

    def lines():
        return "\n".join(rng.choice(["", "", "!"]) + pattern() for _ in range(5))

    folders = [rng.choices(NAMES[:5], k=rng.randrange(4)) for _ in range(30)]
    files = {"/".join([*folder, rng.choice(NAMES[5:])]): "`make x`" for folder in folders}
    report = repo.check(files | {".gitignore": lines(), "a/.gitignore": lines()})

    subprocess.run([git, "init", "--quiet"], check=True)
    listing = [git, "ls-files", "-z", "--others", "--exclude-per-directory=.gitignore", "*.md"]
    kept = subprocess.check_output(listing, text=True).split("\0")[:-1]
    assert sorted(citation.path for citation in report.citations) == sorted(kept)

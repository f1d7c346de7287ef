import os
import random
import subprocess

import pytest


def verdicts(repo, makefile, names, **files):
    cited = "\n\n".join(f"`make {name}`" for name in names.split())
    found = repo.verdicts({"Makefile": makefile.encode(), "README.md": cited, **files})
    return " ".join(found[name] for name in names.split())


@pytest.mark.parametrize(
    ("makefile", "names", "expected"),
    [
        (".PHONY: a1 b1\na1:", "a1 b1 c1", "exists empty missing"),
        ("a1: V=1\nb1: export V := 1\nc1: d1", "a1 b1 c1 d1", "missing missing exists missing"),
        ("define unused\na1:\nendef", "a1", "missing"),
        ("# a1: \\\nb1:\nc1:\n\td1: e", "a1 b1 c1 d1", "missing missing exists missing"),
        (
            "ifdef X\na1:\nelse ifeq (a,b)\nb1:\nelse\nc1:\nendif",
            "a1 b1 c1",
            "exists exists exists",
        ),
        ("ifdef X\nE=.exe\nendif\napp$(E):", "app app.exe app.bin", "exists exists missing"),
        (
            "ifdef X\nN=a1\nelse\nN=b1\nendif\n$(N)-$(if $(N),y,n):",
            "a1-y b1-y a1-n",
            "exists exists missing",
        ),
        ("N != ls\n$(addprefix test-,$(N)):", "test-a lint", "unknown missing"),
        ("$(patsubst %.c,%.o,$(shell ls)):", "a.o lint", "unknown missing"),
        ("$(foreach d,$(shell ls),$(eval $d-up:))", "db-up db-down", "unknown missing"),
        ("$(shell go env GOPATH)/bin/lint:", "lint", "missing"),
        ("$(shell cat targets):", "lint", "unknown"),
        ("$(eval $(shell cat rules))", "lint", "unknown"),
        ("%:\n\t@:", "lint", "empty"),
        ("%::\n\t@true # Nothing.", "lint", "empty"),
        (".DEFAULT: ;", "lint", "empty"),
        ("%:\n\t@./run $@", "lint", "unknown"),
        ("%: forward ;\nforward:", "lint", "unknown"),
        ("include absent.mk\n%: ;", "lint", "unknown"),
        (".DEFAULT:\n\t./run $@", "lint", "unknown"),
        ("$(MAKECMDGOALS):\n\t@:", "lint", "unknown"),
        ("$(eval $(wordlist 2,9,$(MAKECMDGOALS)):;@:)", "lint", "missing"),
        ("%: common-% ;\ncommon-a1:", "a1 b1", "exists missing"),
        ("run-%:\n\t@:\nlost-%:", "run-a run- lost-a", "exists missing missing"),
        ("run-%:\n\t@:\n.PHONY: run-a", "run-a", "empty"),
        ("%: Makefile\n\t$(SPHINXBUILD) -M $@ . _build", "html htlm", "exists unknown"),
        ("include absent.mk\na1:", "a1 b1", "exists unknown"),
        ("-include .env $(OBJ:.o=.d) *.mk x.d", "b1", "missing"),
        ("-include submodule/*.mk", "b1", "unknown"),
        ("include Makefile\nA = $(A)\nx-$(A):", "b1 x-a", "missing unknown"),
        (".RECIPEPREFIX = >\na1:\n>b1: c", "a1 b1", "exists missing"),
        ("\ufeffa1:\r\nb1 \\\r\n c1:\r\n", "a1 b1 c1", "exists exists exists"),
    ],
)
def test_the_verdict(repo, makefile, names, expected):
    assert verdicts(repo, makefile, names) == expected


def test_files_take_part(repo):
    makefile = "-include mk/*/*.mk\ninclude config.mk\n%.pdf: %.tex\n\t@:\n.txt.html:\n\t@:\n"
    makefile += "$(notdir $(wildcard cmd/*)):"
    files = dict.fromkeys(["prog.c", "a.tex", "a.txt", "cmd/serve/main.go", "site/index"], "")
    files |= {
        "mk/go/rules.mk": "include $(dir $(lastword $(MAKEFILE_LIST)))../more",
        "mk/more": "deep:",
        "config.mk.in": "lib@SUFFIX@:",
    }
    names = "deep prog a.pdf a.html serve libx.so site b.pdf"
    assert verdicts(repo, makefile, names, **files) == "exists " * 5 + "unknown empty missing"


def test_a_variable_on_the_command_line_can_name_a_target(repo):
    files = {
        "Makefile": "OS = bsd\nbuild-$(OS):",
        "README.md": "`make build-mac OS=mac` `make build-dos`",
    }
    assert repo.verdicts(files) == {"build-mac": "exists", "build-dos": "missing"}


def test_nothing_is_run(repo):
    makefile = (
        "A := $(shell touch ran)\nB != touch ran\n$(file >ran,x)\n-include g\ng:\n\ttouch ran"
    )
    assert verdicts(repo, makefile, "g") == "exists"
    assert not (repo.root / "ran").exists()


@pytest.mark.parametrize(
    "makefile",
    [
        "A := xx\n" + "A := $(A)$(A)\n" * 40,
        "F = $(call F)$(call F)\n$(call F):",
        "N := 0 1 2 3 4 5 6 7 8 9\n" + "".join(f"$(foreach {v},$N," for v in "abcdefghi") + ")" * 9,
        "E = $(eval $(value E))\n$(E)$(E)" + "$(" * 5000,
    ],
    ids=["doubling", "recursion", "loops", "nesting"],
)
def test_runaway_expansion_ends(repo, makefile):
    report = repo.check({"Makefile": makefile.encode(), "README.md": "`make gone`"})
    assert report.citations[0].verdict in ("unknown", "missing")
    assert "$(eval" in makefile or "limit" in report.problems[0].message


class Generator:
    """Makefiles in which nothing is unknown and no conditional hides a rule."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.variables = []

    def word(self):
        return self.chance.choice(["al", "bi", "ga", "al.x", "bi.z", "d/ga.x", "p-al"])

    def words(self, depth=3):
        pick, word = self.chance.choice, self.word
        if depth == 0:
            return " ".join(word() for _ in range(self.chance.randint(1, 3)))
        inner = lambda: self.words(self.chance.randrange(depth))  # noqa: E731
        variable = pick(self.variables or ["NONE"])
        return pick(
            [
                lambda: f"$({variable})",
                lambda: f"${{{variable}:.x=.z}}",
                lambda: f"$({variable}:%=q-%)",
                lambda: f"$(addprefix p-,{inner()})",
                lambda: f"$(addsuffix .z,{inner()})",
                lambda: f"$(patsubst %.x,r%,{inner()})",
                lambda: f"$(subst a,oo,{inner()})",
                lambda: f"$({pick(['filter', 'filter-out'])} %.x {word()},{inner()})",
                lambda: f"$({pick(['sort', 'strip', 'notdir', 'basename'])} {inner()})",
                lambda: (
                    f"$({pick(['firstword', 'lastword', 'word 2,', 'wordlist 2,3,'])} {inner()})"
                ),
                lambda: f"n$(words {inner()})",
                lambda: f"$(join {inner()},{inner()})",
                lambda: f"$(foreach w,{inner()},f$(w) $wg)",
                lambda: f"$(if $(findstring {word()},{inner()}),{inner()},{inner()})",
                lambda: f"$({pick(['or', 'and'])} $(filter al,{inner()}),{inner()})",
                lambda: f"$(call WRAP,{inner()},z)",
                lambda: f"{inner()} \\\n  {inner()}",
            ]
        )()

    def statement(self):
        pick, words = self.chance.choice, self.words
        if self.chance.random() < 0.4:
            text, name = words(), f"V{len(self.variables)}"
            self.variables.append(name)
            operator = pick(["=", ":=", "?=", "+="])
            more = pick(["", f"\n{name} += {self.word()}", f"\n{name} := {words()}"])
            return f"{pick(['', 'export '])}{name} {operator} {text} # no: rule{more}"
        return pick(
            [
                lambda: f"{words()}:\n\t@echo ran",
                lambda: f"{words()}: ; @echo ran",
                lambda: f"{words()}: LOCAL = 1",
                lambda: f"$(addsuffix -s,{words()}): %-s: ; @echo ran",
                lambda: f".PHONY: {words()}",
                lambda: f"$(foreach t,{words()},$(eval $(call RULE,$t)))",
                lambda: f"{pick(['p-%', '%.z', 'q-%'])}: {pick(['', '%-t'])}\n\t@echo ran",
                lambda: f"define UNUSED\n{words()}:\nendef",
            ]
        )()

    def makefile(self):
        head = "WRAP = $(addsuffix $2,$(1))\ndefine RULE\n$(1)-t:\n\t@echo ran $$@\nendef\n"
        return head + "\n".join(self.statement() for _ in range(10)) + "\n"


@pytest.mark.parametrize("seed", range(40))
def test_the_evaluator_agrees_with_gnu_make(repo, program, seed):
    def make(*arguments):
        command = [program("make"), *arguments]
        return subprocess.run(command, capture_output=True, text=True, env={"PATH": os.defpath})

    makefile = Generator(seed).makefile()
    repo.write({"Makefile": makefile.encode()})
    lines = make("-pqr").stdout.splitlines()
    known = {line.partition(":")[0] for line in lines if ":" in line and line[0].islower()}
    names = {name for name in known if " " not in name and "%" not in name}
    names = sorted(names | {"al", "bi.z", "p-bi", "q-al", "gone", "fal", "al-t"})
    real = [
        "missing" if run.returncode else "exists" if "ran" in run.stdout else "empty"
        for run in map(make, names)
    ]
    ours = verdicts(repo, makefile, " ".join(names)).split()
    assert dict(zip(names, ours, strict=True)) == dict(zip(names, real, strict=True)), makefile


def test_a_catch_all_may_swallow_the_arguments_of_a_real_goal(repo):
    makefile = "serve:\n\t./serve $(filter-out $@,$(MAKECMDGOALS))\n%:\n\t@:\n"
    files = {"Makefile": makefile, "README.md": "`make serve staging`, `make sevre`"}
    assert repo.verdicts(files) == {"serve": "exists", "sevre": "empty"}


@pytest.mark.parametrize("include", ["include $(PARTS)", "-include $(HERE)/db/part.mk"])
def test_an_include_brings_nothing_if_its_variable_is_set_after_it(repo, include):
    settings = "HERE := parts\nPARTS = $(wildcard parts/*/*.mk)\n"
    repo.write({"parts/db/part.mk": "seed:", "README.md": "`make seed` is in parts/db/part.mk."})
    assert repo.verdicts({"Makefile": settings + include}) == {"seed": "exists"}
    (citation,) = (
        c
        for c in repo.check({"Makefile": f"{include}\n{settings}"}).citations
        if c.runner == "make"
    )
    assert citation.verdict == "missing"
    assert "parts/db/part.mk:1, because Makefile:1 includes" in citation.reason

"""Telling which words are shaped like paths."""

import re

_EXTENSIONS = frozenset(
    "adoc astro bash bat bats bazel bzl c cc cfg cjs clj cmake conf cpp cs csproj css csv cts cxx"  # noqa: SIM905
    " dart dockerfile erb ex exs gif go gql gradle graphql groovy h hbs hcl hpp hs html in ini"
    " ipynb j2 java jinja jpeg jpg js json json5 jsonc jsonl jsx kt kts less lock lua md mdc mdx"
    " mjs mk mod mts nix pdf php pkl pl png prisma properties proto ps1 py pyi pyx rake rb rs rst"
    " sass scala scss sh snap sql svelte svg swift tcl tf tmpl toml tpl ts tsx txt vue webp work"
    " xml yaml yml zig zsh".split()
)
_WELL_KNOWN = re.compile(r"(Docker|Make|Just|just|Gem|Rake|Proc)file(\.\w+)?|\.[a-z][\w.-]{2,}")
_NAME = r"[\w.+][\w.@+-]*"
# Web frameworks have folders such as `(shop)` and `[id]`.
_PATH = re.compile(rf"(?:{_NAME}/(?:(?:\([\w-]+\)|\[\w+\])/)*)*{_NAME}/?")
_SCRIPT = re.compile(r".*\.(sh|bash|zsh|py|rb|pl|php|[cm]?[jt]s|tsx|ps1|bat|go|lua|tcl)")
_SUFFIX = re.compile(r"(?:::?[\w:.,\[\]()-]+|#[\w-]+)$")
_FIXED_FOLDERS = re.compile(rf"(?:{_NAME}/)+(?=[^/]*(?:[*<{{\[($]|\.\.\.|\u2026))")


def has_extension(path: str) -> bool:
    stem, _, extension = path.rpartition("/")[2].rpartition(".")
    return bool(stem) and extension in _EXTENSIONS


def is_a_script(path: str) -> bool:
    return bool(_SCRIPT.fullmatch(path))


def path_in(word: str) -> str:
    """Give the start of a word that names a file or a folder, or nothing.

    That is `src/app.py` for `src/app.py:12`, and `src/` for `src/*.py`.
    """
    if len(word) > 300 or ("." not in word and "/" not in word and "file" not in word):
        return ""
    if "..." in word or not _PATH.fullmatch(path := _SUFFIX.sub("", word)):
        fixed = _FIXED_FOLDERS.match(word)
        path = fixed[0] if fixed and "..." not in fixed[0] else ""
    is_path = "/" in path or has_extension(path) or _WELL_KNOWN.fullmatch(path)
    return path if is_path and path[1:] not in _EXTENSIONS and re.search("[A-Za-z]", path) else ""

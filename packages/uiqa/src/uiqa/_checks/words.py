"""JavaScript regular expressions that find a text as whole words and numbers. No I/O."""

import unicodedata

# reading.js puts this between two pieces of text that stand apart, such as two cells of a table.
_GAP = r"\x1f"
_UNSPACED = ("Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar")
# These scripts do not set each word apart, so a word may begin at any of their letters.
_LETTER = "(?![" + "".join(rf"\p{{sc={name}}}" for name in _UNSPACED) + r"ー])[\p{L}\p{N}\p{M}]"
_SIGN = r"(?<![\p{L}\p{N}\-])[\-\u2212\u2013]"
_JOINS = [
    (_LETTER, _LETTER),
    (r"\d", r"[.,:]\d"),
    (r"\d[.,:]", r"\d"),
    (r"\d", r"[\xa0\u2009\u202f\x27\u2019]\d{3}(?!\d)"),  # Other ways to group thousands.
    (r"\d[\xa0\u2009\u202f\x27\u2019]", r"\d{3}(?!\d)"),
    (_SIGN, r"\p{Sc}?\d"),
    (rf"{_SIGN}\p{{Sc}}", r"\d"),
    (r"(?<![\p{L}.])\.", r"\d"),  # A point with no digit before it.
    (r"n", r"[\x27\u2019]t(?!\p{L})"),  # "can't" does not say "can".
]
_EDGE = "".join(f"(?!(?<={left}){right})" for left, right in _JOINS)


def pattern(text: str, *, part: bool) -> str:
    """The source of an expression for the `u` flag."""
    plain = unicodedata.normalize("NFC", text).replace("\u200b", "").replace("\xad", "")
    body = rf"[\s{_GAP}]+".join(map(_word, plain.split()))
    return body if part else f"{_EDGE}{body}{_EDGE}"


def _word(word: str) -> str:
    pieces = [each if each.isalnum() else rf"\u{{{ord(each):x}}}" for each in word]
    for index in range(1, len(word)):
        # Punctuation may stand a little apart. Two cells that hold 1 and 31 do not hold 131.
        if not (pair := word[index - 1 : index + 1]).isalnum() or _is_wide(pair):
            pieces[index] = f"{_GAP}?{pieces[index]}"
    return "".join(pieces)


def _is_wide(text: str) -> bool:
    """A line of Chinese or Japanese may break between any two characters."""
    return any(unicodedata.east_asian_width(each) == "W" for each in text)

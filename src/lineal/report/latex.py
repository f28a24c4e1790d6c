"""Any text as LaTeX that shows it, with no package."""

import itertools
import re
import unicodedata

_SYMBOLS = {
    **{character: "\\" + character for character in "_%&#${}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # or \\ would read them as options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "²": r"\textsuperscript{2}",
    "³": r"\textsuperscript{3}",
    "–": r"\textendash{}",
    "—": r"\textemdash{}",
    "\u2018": r"\textquoteleft{}",
    "’": r"\textquoteright{}",
    "£": r"\pounds{}",
    "€": r"\texteuro{}",
    "°": r"$^\circ$",
    "µ": r"$\mu$",
    "×": r"$\times$",
    "−": "$-$",
    "±": r"$\pm$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
}
_LETTERS = {"ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "\u0131": "i"}
_LETTERS |= {letter.upper(): _LETTERS[letter].upper() for letter in "æœøł"}
_SYMBOLS |= {letter: f"{{\\{name}}}" for letter, name in _LETTERS.items()}
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_SYMBOLS |= {
    letter: f"$\\{name}$"
    for letter, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK.split(), strict=True)
}
_MARKS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENTS = dict(zip(_MARKS, "`'^~=u.\"rHvc", strict=True))
_LIGATURE = re.compile(r"([-',])(?=\1)")


def _spelled(character: str) -> str | None:
    if character in _SYMBOLS or character.isascii():
        return _SYMBOLS.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return None


def as_latex(text: str) -> str:
    """Escapes printable text.

    pdfLaTeX stops at a character that it has no font for, so it gets the code point. XeLaTeX and
    LuaLaTeX, which define \\Umathchar, get the character.
    """
    parts = []
    characters = unicodedata.normalize("NFC", text)
    for foreign, group in itertools.groupby(characters, lambda c: _spelled(c) is None):
        run = "".join(group)
        if foreign:
            codes = "".join(f"[U+{ord(character):04X}]" for character in run)
            parts.append(rf"{{\ifdefined\Umathchar {run}\else {codes}\fi}}")
        else:
            parts.append(_LIGATURE.sub(r"\1{}", "".join(_spelled(c) or c for c in run)))
    return "".join(parts)

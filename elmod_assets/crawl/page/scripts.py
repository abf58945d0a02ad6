"""Writing super- and subscripts so that 10³ does not become 103."""

import re

from elmod_assets.crawl.page.runs import SCRIPT_END, SUBSCRIPT_START, SUPERSCRIPT_START

_SUPER, _SUB, _END = map(chr, (SUPERSCRIPT_START, SUBSCRIPT_START, SCRIPT_END))
_MARK = re.compile(f"([{_SUPER}{_SUB}{_END}])")
_UNICODE = {
    _SUPER: dict(
        zip(
            "0123456789+-−–=()abcdefghijklmnoprstuvwxyz",
            "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻ",
            strict=True,
        )
    ),
    _SUB: dict(zip("0123456789+-−–=()aehijklmnoprstuvx", "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₌₍₎ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ", strict=True)),
}
_SIGNS = {_SUPER: "^", _SUB: "_"}
# These mean the same on the line: 1st, 1er, a footnote in brackets, signs such as ® or *, and ",50".
_SAME_ON_THE_LINE = re.compile(r"st|nd|rd|th|er|re|ème|\[.*\]|[^\w+−–-]*|[⁰¹²³⁴-⁹₀-₉]+|[.,][\d–-]+\D*")
_LONGEST = 30  # characters; more is small print
_DEEPEST = 4


def _written(kind: str, content: str) -> str:
    """Returns one super- or subscript as it is written on the line."""
    script, table = content.strip(), _UNICODE[kind]
    if len(script) > _LONGEST:
        return f" {script} "
    if script == "TM":
        return content.replace(script, "™")
    if _SAME_ON_THE_LINE.fullmatch(script):
        return content
    if all(character in table for character in script):
        return content.replace(script, "".join(table[character] for character in script))
    return content.replace(script, f"{_SIGNS[kind]}({script})")


def write_scripts(text: str) -> str:
    """Replaces the marks in a run by Unicode's characters, or by ^(…) and _(…) where it has none."""
    if _END not in text and _SUPER not in text and _SUB not in text:
        return text
    open_scripts: list[tuple[str, list[str]]] = [("", [])]
    final_ends = [_END] * _DEEPEST  # they close what is still open at the end of the run
    for piece in _MARK.split(text) + final_ends:
        if piece in _SIGNS and len(open_scripts) <= _DEEPEST:
            open_scripts.append((piece, []))
        elif piece == _END and len(open_scripts) > 1:
            kind, pieces = open_scripts.pop()
            open_scripts[-1][1].append(_written(kind, "".join(pieces)))
        elif piece != _END:
            open_scripts[-1][1].append(_SIGNS.get(piece, piece))
    return "".join(open_scripts[0][1]).strip(" ")

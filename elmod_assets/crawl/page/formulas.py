"""Replacing a page's formulas by LaTeX between dollar signs: those of MathML, KaTeX, MathJax and images."""

import re
from collections.abc import Iterator

from resiliparse.parse.html import DOMNode, HTMLTree

_SOURCES = 'math, script[type^="math/" i]'
IMAGE_CLASSES = ("latex", "tex", "math", "ql-img-inline-formula", "ql-img-displayed-equation")
_IMAGES = ", ".join(f"img.{name}[alt]" for name in IMAGE_CLASSES)  # their `alt` is the source
# Elements that hold a formula's source together with its rendering.
_WRAPPERS = {"katex", "katex-display", "mwe-math-element", "mjx-container"}
_RENDERINGS = "span[class^=MathJax], div[class^=MathJax], span.mjx-chtml"
_WRAPPER_LEVELS = 4
_DEEPEST = 100  # below this, a formula is written as its bare text
_STYLED = re.compile(r"\{\\(?:display|text)style\s(.*)\}", re.DOTALL)
_COMMENT = re.compile(r"(?<!\\)%.*\n")
_COMMAND_END = re.compile(r"\\[A-Za-z]+$")
_FUNCTIONS = set("arccos arcsin arctan cos cosh cot det exp lim ln log max min sin sinh sup tan tanh".split())
_ACCENTS = {"^": "hat", "ˆ": "hat", "¯": "overline", "‾": "overline", "\\to": "vec", "⃗": "vec", "~": "tilde"}
_ACCENTS |= {"˙": "dot", "¨": "ddot", "˜": "tilde", "⏞": "overbrace"}
_COMMANDS = """
    α alpha β beta γ gamma δ delta ε varepsilon ϵ epsilon ζ zeta η eta θ theta κ kappa λ lambda μ mu ν nu ξ xi
    π pi ρ rho σ sigma τ tau φ varphi ϕ phi χ chi ψ psi ω omega Γ Gamma Δ Delta Θ Theta Λ Lambda Π Pi Σ Sigma
    Φ Phi Ψ Psi Ω Omega ∑ sum ∏ prod ∫ int ∞ infty ∂ partial ∇ nabla ± pm × times ÷ div · cdot ⋅ cdot ≤ le
    ≥ ge ≠ ne ≈ approx ≡ equiv → to ⇒ Rightarrow ⇔ Leftrightarrow ∈ in ∉ notin ⊂ subset ⊆ subseteq ∪ cup ∩ cap
    ∀ forall ∃ exists … ldots
""".split()
_SYMBOLS = str.maketrans(
    {symbol: f"\\{name} " for symbol, name in zip(_COMMANDS[::2], _COMMANDS[1::2], strict=True)}
    | {character: f"\\{character}" for character in "{}%#&$_"}
    | dict.fromkeys("\u2061\u2062\u2063\u2064", "")  # invisible operators
    | {"−": "-"}
)
_LAYOUTS = {
    "mfrac": "\\frac{{{}}}{{{}}}",
    "mroot": "\\sqrt[{1}]{{{0}}}",
    "mover": "\\overset{{{1}}}{{{0}}}",
    "msup": "{}^{{{}}}",
    "msub": "{}_{{{}}}",
    "munder": "{}_{{{}}}",
    "msubsup": "{}_{{{}}}^{{{}}}",
    "munderover": "{}_{{{}}}^{{{}}}",
}


def _joined(parts: list[str]) -> str:
    """Joins LaTeX, with a space only where a command or a number would run into what follows."""
    pieces = [""]
    for part in filter(None, parts):
        last = pieces[-1][-20:]
        if (part[0].isalpha() and _COMMAND_END.search(last)) or (part[0].isdigit() and last[-1:].isdigit()):
            pieces.append("\\," if part[0].isdigit() else " ")
        pieces.append(part)
    return "".join(pieces)


def _children(node: DOMNode) -> Iterator[DOMNode]:
    """Yields the child elements. Going through `child_nodes` would take quadratic time."""
    child = node.first_element_child
    while child is not None:
        yield child
        child = child.next_element


def _token(node: DOMNode) -> str:
    text = " ".join(node.text.split())
    if text in _FUNCTIONS:
        return f"\\{text}"
    if node.tag in ("mtext", "ms") and text:
        return f"\\text{{{node.text.translate(_SYMBOLS)}}}"
    return text.translate(_SYMBOLS).strip()


def _prescripted(children: list[DOMNode], parts: list[str]) -> str:
    """Translates <mmultiscripts>: a base, pairs of scripts after it, <mprescripts>, and pairs before it."""
    split = next((at for at, child in enumerate(children) if child.tag == "mprescripts"), len(children))
    after, before = (
        "".join(f"{'_^'[at % 2]}{{{script}}}" for at, script in enumerate(scripts) if script)
        for scripts in (parts[1:split], parts[split + 1 :])
    )
    return ("{}" + before if before else "") + parts[0] + after


def _latex(node: DOMNode, depth: int = 0) -> str:
    """Translates presentation MathML."""
    tag = node.tag
    if tag in ("annotation", "annotation-xml", "mphantom"):
        return ""
    children = list(_children(node))
    if not children or depth > _DEEPEST or tag in ("mi", "mn", "mo", "mtext", "ms"):
        return _token(node)
    parts = [_latex(child, depth + 1) for child in children]
    if tag == "mover" and parts[-1] in _ACCENTS:
        return f"\\{_ACCENTS[parts[-1]]}{{{parts[0]}}}"
    if tag == "mfrac" and len(parts) == 2 and node.getattr("linethickness", "") in ("0", "0px", "0pt", "0em"):
        return f"{{{parts[0]} \\atop {parts[1]}}}"
    if tag in _LAYOUTS and len(parts) == (3 if tag in ("msubsup", "munderover") else 2):
        if tag.startswith(("msu", "munder")) and children[0].first_element_child and len(parts[0]) > 1:
            parts[0] = f"{{{parts[0]}}}"
        return _LAYOUTS[tag].format(*parts)
    if tag == "msqrt":
        return f"\\sqrt{{{_joined(parts)}}}"
    if tag == "mfenced":
        opening, closing = node.getattr("open", "("), node.getattr("close", ")")
        inside = node.getattr("separators", ",")[:1].join(parts)
        return opening.translate(_SYMBOLS) + inside + closing.translate(_SYMBOLS)
    if tag == "mtable":
        return "\\begin{matrix}" + " \\\\ ".join(parts) + "\\end{matrix}"
    if tag == "mmultiscripts":
        return _prescripted(children, parts)
    return " & ".join(parts) if tag in ("mtr", "mlabeledtr") else _joined(parts)


def _source(node: DOMNode) -> str:
    """Returns a formula's LaTeX: as the page gives it, or else translated from MathML."""
    if node.tag == "img":
        return node.getattr("alt", "").strip().strip("$")
    if node.tag == "script":
        is_mathml = "mml" in node.getattr("type", "")
        inner = HTMLTree.parse(node.text).document.query_selector("math") if is_mathml else None
        return _source(inner) if inner else node.text
    annotation = node.query_selector('annotation[encoding*="tex" i]')
    return (annotation.text if annotation else node.getattr("alttext", "")) or _latex(node)


def _outermost_wrapper(node: DOMNode) -> DOMNode:
    found, ancestor = node, node.parent
    for _ in range(_WRAPPER_LEVELS):
        if ancestor is None or ancestor.tag in ("body", "html", "#document"):
            break
        if _WRAPPERS & {ancestor.tag, *ancestor.getattr("class", "").split()}:
            found = ancestor
        ancestor = ancestor.parent
    return found


def _replace(tree: HTMLTree, old: DOMNode, tag: str, text: str, own_line: bool = False) -> None:
    new = tree.create_element(tag)
    parts = [tree.create_text_node(text)]
    if own_line:
        parts = [tree.create_element("br"), *parts, tree.create_element("br")]
    for part in parts:
        new.append_child(part)
    if old.parent is not None:
        old.parent.replace_child(new, old)


def rewrite_formulas(tree: HTMLTree) -> None:
    """Replaces each formula in the tree by an element with its LaTeX.

    It also turns <xmp> into <pre>, since the parser would write its text out unescaped.
    """
    document = tree.document
    for node in document.query_selector_all("xmp, plaintext")[:]:
        _replace(tree, node, "pre", node.text)
    if document.query_selector('script[type^="math/" i]'):
        for rendering in document.query_selector_all(_RENDERINGS)[:]:
            if rendering.parent is not None and not rendering.query_selector("script"):
                rendering.parent.remove_child(rendering)
    # Inner formulas come first, so that none is translated twice.
    for node in reversed(document.query_selector_all(f"{_SOURCES}, {_IMAGES}")[:]):
        latex = " ".join(_COMMENT.sub(" ", _source(node)).split())
        styled = _STYLED.fullmatch(latex)
        latex = styled[1].strip() if styled else latex
        wrapper = _outermost_wrapper(node)
        is_display = (
            node.getattr("display", "") == "block"
            or "mode=display" in node.getattr("type", "")
            or "katex-display" in wrapper.getattr("class", "")
        )
        dollars = "$$" if is_display else "$"
        _replace(tree, wrapper, "x-formula", f"{dollars}{latex}{dollars}" if latex else "", is_display)

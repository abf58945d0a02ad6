"""E-mail addresses, plain or spelled out."""

import re
from collections.abc import Iterator
from functools import cache

from elmod_assets.curate.masking.context import Context, any_of

# Also file types, and so no sign of an address after `name@2x` or `package@1`.
_FILE_ENDINGS = {"py", "sh", "zip", "mov", "md", "rs", "so", "pl", "java"}
_COMMON_ENDINGS = {"com", "org", "net", "edu", "gov", "de", "at", "ch", "eu", "info", "uk"}
_RESERVED_ENDINGS = {"example"}
_OPEN, _CLOSE = r"[\[({<]", r"[\])}>]"


@cache
def _endings() -> frozenset[str]:
    import tldextract

    # With no addresses to ask, it reads the public suffix list that it ships with.
    known = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None).tlds
    return frozenset(suffix.rpartition(".")[2] for suffix in known) | _RESERVED_ENDINGS


def hint(context: Context) -> str:
    """Returns a pattern that every line with an address matches."""
    at, dot = any_of(context.words.at), any_of(context.words.dot)
    spelled_out = rf"(?i:[\[({{<_-] ?(?:{at}|a) ?[\])}}>_-]| {at} [\w-]+(?:\.[a-z]{{2,}}| [\[(]?{dot}))"
    return f"[@＠]|%(?:25)?40|{spelled_out}"


@cache
def _pattern(ats: tuple[str, ...], dots: tuple[str, ...]) -> re.Pattern[str]:
    at, dot = any_of(ats), any_of(dots)
    any_dot = rf"(?:\.| ?{_OPEN} ?(?:{dot}|\.) ?{_CLOSE} ?| {dot} )"
    any_at = (
        rf"(?:[@＠]|%(?:25)?40| ?{_OPEN} ?(?:{at}|@|a) ?{_CLOSE} ?|(?P<loose> @ ?|@ | ?-{at}- ?|_{at}_)|"
        rf"(?P<bare> {at} ))"
    )
    name = rf"\w[\w%+-]{{0,63}}(?:(?:{any_dot}|(?<=\b\w)')[\w%+-]{{1,64}}){{0,8}}?"
    label = r"[^\W_][\w-]{0,62}"
    return re.compile(
        rf"(?<![\w%+])(?P<name>{name}){any_at}(?P<domain>{label}(?:{any_dot}{label}){{1,8}})", re.I
    )


def _domain_end(domain: str, dots: list[str]) -> tuple[int, str] | None:
    """Returns where the domain's last known ending stops, and that ending.

    Words can be glued to it: `info@example.de.Wir`, `example.deTelefon`.
    """
    labels = [label for label in re.finditer(r"\w[\w-]*", domain) if label[0].lower() not in dots]
    for label in reversed(labels[1:]):
        glued = re.match(r"[a-z]+(?=[A-Z\d_-])", label[0])
        ending = (glued or label)[0].lower()
        starts_sentence = label[0].istitle() and label is not labels[1]
        if ending in _endings() and not starts_sentence:
            return label.start() + len(ending), ending
    return None


def find(line: str, context: Context) -> Iterator[tuple[int, int]]:
    words = context.words
    for found in _pattern(tuple(words.at), tuple(words.dot)).finditer(line):
        domain, start = found["domain"], found.start()
        if not (known := _domain_end(domain, words.dot)):
            continue
        length, ending = known
        end = found.start("domain") + length
        # "Meet us at example.com" is no address, but "info at example dot com" is.
        is_announced = re.search(r"(?i)mail\W{0,4}$", line[max(0, start - 12) : start])
        if found["bare"] and " " not in domain[:length] and not is_announced:
            continue
        if found["loose"] and (ending not in _COMMON_ENDINGS or found["name"].isdigit()):
            continue
        if ending in _FILE_ENDINGS and domain[0].isdigit():
            continue
        is_call = line[end : end + 1] == "(" and ending not in _COMMON_ENDINGS
        is_product = context.in_expression(line, start) and (found["loose"] or ending not in _COMMON_ENDINGS)
        is_remote = found["name"] == "git" and line[end : end + 1] in (":", "/")
        if not (is_call or is_product or is_remote):
            yield start, end

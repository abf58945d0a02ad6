"""IP addresses that can point to a person: not private ranges, netmasks or version numbers."""

import ipaddress
import re
from collections.abc import Iterator

from elmod_assets.curate.masking.context import REACH, Context

HINT = r"\d\.\d{1,3}\.\d{1,3}\.\d|[23][\da-fA-F]{3}:[\da-fA-F]{1,4}:"
_V4 = re.compile(
    r"(?<![\w.§])(?<![^\W\d][-/])(?:\d{1,3}\.){3}\d{1,3}(?!\w|[.,]\d{1,3}\b(?!\.)|\.\d)", re.ASCII
)
_V6 = re.compile(
    r"(?<![\w:.])[23][\da-f]{3}(?::{1,2}[\da-f]{1,4}){2,7}(?!\w|:[\da-f:])", re.IGNORECASE | re.ASCII
)
_PREFIX = re.compile(r"/(?:[12]?\d|3[01])\b")
_NETWORK_WORD = re.compile(r"(?i)\b(?:ip|ipv4|ping|host)\b|dns|server|\bip-|gateway|proxy|://")
# Reserved for examples. Masked all the same, so that a model does not learn to write them as someone's.
_EXAMPLES = [
    ipaddress.ip_network(n) for n in ("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32")
]
_LARGEST_SECTION_NUMBER = 31


def _is_public(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return (address.is_global and not address.is_multicast) or any(address in net for net in _EXAMPLES)


def find(line: str, context: Context) -> Iterator[tuple[int, int]]:
    for found in _V4.finditer(line):
        start, end = found.span()
        numbers = [int(number) for number in found[0].split(".")]
        # A whole network, or what could as well be a version or a section's number.
        is_network = numbers[3] == 0 or _PREFIX.match(line, end)
        if is_network or not _is_public(found[0]) or context.is_other_number(line, start, end):
            continue
        doubtful = max(numbers[:2]) <= _LARGEST_SECTION_NUMBER
        if not doubtful or _NETWORK_WORD.search(line[max(0, start - REACH) : start]):
            yield start, end
    for found in _V6.finditer(line):
        is_host = _is_public(found[0]) and not re.match(r"/(?!128)\d", line[found.end() :][:4])
        if is_host and not context.in_expression(line, found.start()):
            yield found.span()

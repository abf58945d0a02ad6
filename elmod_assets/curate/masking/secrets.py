"""Passwords in URLs and connection strings, API keys and private keys."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module

from elmod_assets.curate.masking.context import Context

_NAMES = r"passwor[dt]|passwd|pwd|kennwort|secret|token|(?:api|access|secret|account|private|auth)[_ -]?key"
HINT = (
    rf"://[^/\s]*:[^/\s]+@|(?i:(?:{_NAMES}|api-schlüssel)\W{{0,3}}[=:,])|curl "
    r"|[0-9][A-Za-z0-9_]{12}|[A-Za-z0-9_]{12}[0-9]|[A-Z]{20}|[a-z][A-Z][A-Za-z]{24}"
)
KEY_HINT = "PRIVATE KEY"

# detect-secrets' plugins whose patterns match nothing but a key. Only the patterns are used, never `verify`.
_PLUGINS = {
    "aws": "AWSKeyDetector",
    "discord": "DiscordBotTokenDetector",
    "github_token": "GitHubTokenDetector",
    "gitlab_token": "GitLabTokenDetector",
    "mailchimp": "MailchimpDetector",
    "pypi_token": "PypiTokenDetector",
    "sendgrid": "SendGridDetector",
    "slack": "SlackDetector",
    "square_oauth": "SquareOAuthDetector",
    "stripe": "StripeDetector",
    "telegram_token": "TelegramBotTokenDetector",
}
# Keys that it lacks or matches only in part: OpenAI's and Anthropic's, Google's, GitHub's newer ones,
# Hugging Face's, npm's, and signed web tokens.
_MORE_KEYS = (
    r"sk-(?:[a-z]{2,8}\d{0,2}-){0,2}(?=[\w-]{0,40}[A-Z])[\w-]{32}",
    r"AIza[\w-]{35}",
    r"github_pat_\w{22}",
    r"(?:hf|npm)_[A-Za-z0-9]{34}",
    r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{16}",
)
_IN_URL = re.compile(r"://[^\s/:@]{0,64}:([^\s/?\"'<>]{1,128})@(?=[\w\[])")
_IN_CONNECTION_STRING = re.compile(r"(?i)(?<=[;?&\"'])\s?(?:passwor[dt]|passwd|pwd)=([^\s;&\"'<>]{3,128})")
_CONNECTION = re.compile(r"(?i)://|jdbc:|\b(?:server|host|data source|database|dsn|uid|user(?: ?id|name)?)=")
_ASSIGNED = re.compile(
    rf"(?i)(?:{_NAMES}|api-schlüssel)(?:[\"'\]]{{0,2}} ?[=:]>? ?|[\"'], ?(?=[\"']))"
    r"(?P<quote>[\"']?)(?P<value>[\w+/!#$%@~-]{8,512}=*)"
    r"(?P=quote)(?![\w(\[]|\.\w)|\bBearer (?P<bearer>[\w+/-]{20,512}=*)(?![\w.])"
)
_PASSWORD_NAME = re.compile(r"(?i)passw|pwd|kennwort")
_IN_CURL = re.compile(r"\bcurl .{0,200}?(?<= )(?:-u|--user) [\"']?[^\s:]{1,64}:([^\s\"']{4,128})")
STANDS_IN = re.compile(
    r"(?i)^[$%{\[(]|^(?:my|your|dein|ihr)?[_-]?(?:pass(?:wor[dt]|wd)?|pwd?)$"
    r"|^(.)\1*$|xxx|example|\.\.\.|(?:your|dein)[_-]"
)
_MIN_BARE_KEY = 16  # characters of a key without quotes, which could be a variable

_KEY_BEGINS = re.compile(r"-----BEGIN [A-Z\d ]{0,20}PRIVATE KEY(?: BLOCK)?-----")
_KEY_HEADER = r"\b(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{0,80}"
# Between two lines of a key: line breaks, and the quotes and signs of the code that holds it.
_KEY_GAP = rf"(?:\\[rn]|{_KEY_HEADER}|b(?=[\"'])|\+(?=\s)|[\s\"'\\>#*,;]){{0,80}}+"
_KEY_LINE = re.compile(
    rf"({_KEY_GAP})([A-Za-z\d+/=]{{40,}}|[A-Za-z\d+/=]+(?={_KEY_GAP}(?:=\S{{4}}{_KEY_GAP})?-----END))"
)


@cache
def _key_patterns() -> list[re.Pattern[str]]:
    plugins = (
        getattr(import_module(f"detect_secrets.plugins.{file}"), name) for file, name in _PLUGINS.items()
    )
    # The first pattern of AWS's is the key; the second includes the name that it is assigned to.
    known = [
        pattern.pattern
        for plugin in plugins
        for pattern in plugin().denylist
        if "aws." not in pattern.pattern
    ]
    return [re.compile(rf"(?<![\w-])(?:{pattern})[\w-]*", re.ASCII) for pattern in (*known, *_MORE_KEYS)]


def _assigned(line: str, context: Context) -> Iterator[tuple[int, int]]:
    """Finds what follows a name such as `api_key`, if it is no word and no variable."""
    for found in _ASSIGNED.finditer(line):
        group = "bearer" if found["bearer"] else "value"
        value = found[group]
        is_random = re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
        is_long = len(value) >= _MIN_BARE_KEY or _PASSWORD_NAME.match(found[0])
        is_bare_key = is_long and not re.search(r"[a-z]{3}_[a-z]{3}|[A-Z]{3}_[A-Z]{3}", value)
        is_literal = found["quote"] or (is_bare_key and not context.in_expression(line, found.start(group)))
        if is_random and is_literal:
            yield found.span(group)


def find(line: str, context: Context) -> Iterator[tuple[int, int]]:
    spans = [found.span(1) for pattern in (_IN_URL, _IN_CURL) for found in pattern.finditer(line)]
    if _CONNECTION.search(line):
        spans += (found.span(1) for found in _IN_CONNECTION_STRING.finditer(line))
    spans += _assigned(line, context)
    spans += (found.span() for pattern in _key_patterns() for found in pattern.finditer(line))
    done = 0
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= done and not STANDS_IN.search(line[start:end]):
            done = end
            yield start, end


def find_private_keys(text: str) -> Iterator[tuple[int, int]]:
    """Finds the lines of private keys in a whole text. Quotes between them stay, so code still parses."""
    for header in _KEY_BEGINS.finditer(text):
        spans: list[tuple[int, int]] = []
        while line := _KEY_LINE.match(text, spans[-1][1] if spans else header.end()):
            gap = line[1].replace("\\n", "").strip()
            start = spans.pop()[0] if spans and not gap else line.start(2)  # joined with the line before
            spans.append((start, line.end()))
        yield from spans

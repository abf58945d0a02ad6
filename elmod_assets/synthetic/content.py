"""Whether a rewrite says what its source says, and says it in sound sentences."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import dropwhile
from typing import NamedTuple

from elmod_assets.recipe.language import Language
from elmod_assets.synthetic.lexicon import PHRASE, WORD, Lexicon, folded, lexicon_of, pairs_in

_PLACEHOLDER = re.compile(r"<[A-Z][A-Z -]+>")
_STEM_LETTERS = 5
_ECHO_WORDS = 4  # this many in a row are taken from the instruction
# The number of an item, a heading, a step or a question, and a speaker's name.
_LABEL = re.compile(
    rf"(?m)^[\W_]*(?:{WORD} \d\d?(?=[*_]*(?:[:.)]|$))|\d\d?(?:\.\d\d?)*[.)](?= )|\d(?:\.\d\d?)+(?= [A-ZÄÖÜ]))"
)
_SPEAKER = re.compile(rf"(?m)^[\W_]*({WORD}(?: {WORD})?)[*_]*:")
_NUMBER = re.compile(r"(\d{1,3}(?:[.,'’ \xa0\u202f]\d{3}){1,9}(?!\d)|\d{1,30})(?:,(\d\d?)(?![\d,]))?")
_SPELLED_OUT = range(13)  # a source may have these as words, or only as a count of things
_CAPITALIZED_PAIR = re.compile(rf"(?<!\w)(?=({WORD}) ({WORD}))")


class Findings(NamedTuple):
    task_talk: bool
    source_share: float  # of its words that carry meaning, those whose stem the source has
    odd_share: float  # unknown words and wrong pairs of words, for each word
    wrong_article_share: float  # for each word
    new_numbers: list[str]
    new_names: list[str]


def _words(text: str) -> list[str]:
    return re.findall(WORD, folded(text))


def _spaced(text: str) -> str:
    return f" {' '.join(_words(text))} "


def _task_talk(text: str, source: str, instruction: str, language: Language) -> bool:
    """Returns whether the text echoes its instruction or speaks of its task, in words not in the source."""
    prompts, told, given = language.prompts, _words(instruction), _spaced(source)

    def has(said: str, phrases: Iterable[str]) -> bool:
        return any(f" {phrase}" in said and f" {phrase}" not in given for phrase in map(folded, phrases))

    stop_words = set(map(folded, language.filters.document.stop_words))
    runs = (told[at : at + _ECHO_WORDS] for at in range(len(told) - _ECHO_WORDS + 1))
    echoes = (" ".join(run) for run in runs if len(set(run) - stop_words) > 1)
    sentences = map(_spaced, re.split(r"[.!?\n]", text))
    return has(_spaced(text), [*prompts.task_talk, *echoes]) or any(
        has(sentence, prompts.text_words) and has(sentence, prompts.writer_words) for sentence in sentences
    )


def _source_share(text: str, source: str, language: Language) -> float:
    """Returns the share of the text's words whose stem is in the source.

    In a language that capitalizes nouns it counts those, since a rewrite changes verbs more than its subject.
    """
    stop_words, given = set(map(folded, language.filters.document.stop_words)), folded(source)
    words = [word for word in re.findall(WORD, text) if len(word) > 3 and folded(word) not in stop_words]
    nouns = [word for word in words if word[0].isupper()]
    chosen = nouns if 3 * len(nouns) >= len(words) else words
    return sum(folded(word)[:_STEM_LETTERS] in given for word in chosen) / max(1, len(chosen))


def _odd_share(text: str, source: str, lexicon: Lexicon) -> float:
    """Returns the unknown words and wrong pairs for each word, leaving out those that the source has."""
    words, given, given_pairs = _words(text), folded(source), set(pairs_in(source))
    unknown = sum(not lexicon.knows(word) and word not in given for word in words)
    wrong = sum(lexicon.is_wrong_pair(*pair) and pair not in given_pairs for pair in pairs_in(text))
    return (unknown + wrong) / max(1, len(words))


def wrong_articles(text: str, lexicon: Lexicon) -> Iterator[tuple[str, str]]:
    """Yields each article with the noun that cannot follow it."""
    for phrase in re.finditer(PHRASE, text):
        words = phrase[0].split()
        # Soon after a comma it can be a pronoun, as in "ein Beet, in dem Tomaten wachsen".
        first = 2 if text.endswith(", ", 0, phrase.start()) else 0
        for at, article in enumerate(map(folded, words[first:]), first):
            if article in lexicon.articles:
                rest = list(
                    dropwhile(lambda w: w.islower() and folded(w) in lexicon.adjectives, words[at + 1 :])
                )
                if not rest or not rest[0].istitle():
                    continue
                # A further noun or a hyphen makes it part of a compound, whose gender is that of its end.
                is_part = rest[1][0].isupper() if len(rest) > 1 else text.startswith("-", phrase.end())
                if not is_part and lexicon.disagree(article, folded(rest[0])):
                    yield article, rest[0]


def _wrong_article_share(text: str, source: str, lexicon: Lexicon) -> float:
    given = set(wrong_articles(source, lexicon))
    return len(set(wrong_articles(text, lexicon)) - given) / max(1, len(_words(text)))


def _numbers(text: str) -> Iterator[Decimal]:
    for whole, fraction in _NUMBER.findall(text):
        yield Decimal(f"{re.sub(r'\D', '', whole)}.{fraction or 0}").normalize()


def _new_numbers(text: str, source: str) -> list[str]:
    """Returns the numbers that the source lacks. Rounding is fine: 21 000 for 21 150, not 1990 for 1987."""
    given = {*_numbers(source), *map(Decimal, re.findall(r"\d{1,30}", source))}

    def is_given(number: Decimal) -> bool:
        step = Decimal(10) ** int(number.as_tuple().exponent)
        reach = 0 if number >= 1000 and step <= 10 else step / 2
        return any(abs(number - own) <= min(reach, own / 10) for own in given)

    own = dict.fromkeys(_numbers(_LABEL.sub("", text)))
    return [f"{number:f}" for number in own if number not in _SPELLED_OUT and not is_given(number)]


def _new_names(text: str, source: str, lexicon: Lexicon) -> list[str]:
    """Returns the listed names and pairs of unknown capitalized words that are new, but for speakers."""
    given = folded(" ".join([source, *_SPEAKER.findall(text)]))

    def is_new(word: str) -> bool:
        return word[0].isupper() and folded(word)[: max(_STEM_LETTERS - 1, len(word) - 4)] not in given

    listed = [word for word in re.findall(WORD, text) if folded(word) in lexicon.names and is_new(word)]
    unknown = [
        " ".join(pair)
        for pair in _CAPITALIZED_PAIR.findall(text)
        if all(is_new(word) and not lexicon.knows(folded(word)) for word in pair)
    ]
    return list(dict.fromkeys(listed + unknown))


def findings_of(text: str, source: str, instruction: str, language: Language) -> Findings:
    """Odd words, wrong articles and names are found only in a language with a lexicon."""
    text, lexicon = _PLACEHOLDER.sub("…", text), lexicon_of(language.code)
    return Findings(
        _task_talk(text, source, instruction, language),
        _source_share(text, source, language),
        _odd_share(text, source, lexicon) if lexicon else 0,
        _wrong_article_share(text, source, lexicon) if lexicon else 0,
        _new_numbers(text, source),
        _new_names(text, source, lexicon) if lexicon else [],
    )

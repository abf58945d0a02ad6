"""Whether a word ends a sentence. Where that is in doubt, it does not."""

import numpy as np
from numba import njit

from elmod_assets.text.markup import SPACE
from elmod_assets.text.words import FNV_PRIME, FNV_START, Bytes, Words, next_character

# German and English ones that their shape does not give away, as it does for "z. B.", "Dr." or "inkl.".
_ABBREVIATIONS = """
    abb abk abs abschn abt adr ahd akad alt allg amerik amtl anh anl anm app approx apr art assn aufl aug ausg
    ave bed beisp bes betr bez biol bearb ca capt chap chem co col corp dec def dep dept dez dipl dir diss doz
    ebd ed eds ehem eigtl entspr erg erw esp est etc ev exp fa fam feb febr fig figs freq geb gebr gef gegr
    gem gen ges gest gov griech herg hist hon hrsg inc ind ing inh insb insbes insg int ital jahrg jahrh jan
    jul jun jur kap kath kfm lat lit mag mar math max med messrs mill min mind mio mod mwst nachf nat neg no
    nos nov obj oct od okt op orig pers pfarr phil pos präs priv prof prov red ref reg rel rep rer resp rev
    röm russ sec sek sen sep sept sog sowj span spez std stellv stud suppl tab techn tel temp theol tsd übers
    ugs ungef univ urspr urt ust usf usw verf verh verw vol vols vorm vors wiss ziff zit zus zzt
    mo di mi do sa
"""
_LISTED = np.unique(Words.of([_ABBREVIATIONS]).hashes)
_VOWELS, _ROMAN, _STOPS = tuple(b"aeiouy"), tuple(b"IVXLC"), tuple(b".!?")
_CLOSERS = tuple(map(ord, "\"'“”‘’»«)"))
_OPENERS = tuple(map(ord, "\"'„“‚‘»«("))
_IS_CAPITAL = np.array([chr(point).isupper() for point in range(0x530)])
_DOT, _STREET = ord("."), np.frombuffer(b"str", np.uint8)
_L, _C, _H = b"lch"
_BEFORE_LAST_L = tuple(b"bcdfgkmnpstz\x9f")  # as in "engl." and "ausschließl.", but not in "Vogel" or "Kerl"
_LONG_WORD = 6  # bytes with its full stop; most abbreviations are shorter


@njit(cache=True)
def _is_abbreviation(data: Bytes, start: int, end: int) -> bool:
    """Returns whether the word before a full stop is one. A number counts as one, as in "3. Mai"."""
    key, at, letters = FNV_START, start, 0
    has_vowel, is_roman, is_dotted = False, True, False
    while at < end:
        point, at = next_character(data, at)
        if point < 0x80 and not ord("a") <= point | 0x20 <= ord("z"):  # the last part of "Dipl.-Ing." counts
            key, letters, has_vowel, is_roman = FNV_START, 0, False, True
            is_dotted = point == _DOT
        elif point not in _OPENERS:
            key, letters = (key ^ np.uint64(point | 0x20)) * FNV_PRIME, letters + 1
            has_vowel |= point >= 0x80 or (point | 0x20) in _VOWELS
            is_roman &= point in _ROMAN
    if letters < 2 or is_roman or not has_vowel or (is_dotted and letters == 2) or (key == _LISTED).any():
        return True
    if letters > 3 and (data[end - 3 : end] == _STREET).all():
        return True
    if data[end - 1] != _L or letters == 2:
        return False
    before = data[end - 2]
    return before in _BEFORE_LAST_L or (before == _H and data[end - 3] == _C)


@njit(cache=True)
def ends_sentence(data: Bytes, start: int, end: int) -> bool:
    """Returns whether the word from `start` to `end`, with its punctuation, ends a sentence."""
    stop, is_closed = -1, False  # where its last full stop, ! or ? is, if only quotes and brackets follow
    at = start
    while at < end:
        point, after = next_character(data, at)
        if point in _STOPS:
            stop = at
        elif point not in _CLOSERS:
            stop = -1
        if point not in _STOPS and stop < 0:
            is_closed = point in _CLOSERS
        at = after
    if stop < 0:
        return False
    return data[stop] != _DOT or is_closed or not _is_abbreviation(data, start, stop)


@njit(cache=True)
def _begins_with_capital(data: Bytes, at: int, end: int) -> bool:
    while at < end:
        point, at = next_character(data, at)
        if point > SPACE and point not in _OPENERS:
            return point < len(_IS_CAPITAL) and _IS_CAPITAL[point]
    return False


@njit(cache=True)
def parts_sentences(data: Bytes, start: int, end: int, following: int, line_end: int) -> bool:
    """Returns whether the space after a word lies between two sentences.

    A small letter after a short word shows that the word is an abbreviation, even if it is not listed.
    """
    is_long = end - start >= _LONG_WORD and data[end - 1] == _DOT
    return (is_long or _begins_with_capital(data, following, line_end)) and ends_sentence(data, start, end)

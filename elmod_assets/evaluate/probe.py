"""Items that a model can only answer from the numbers that masking hides. The numbers are drawn at random."""

import random

import polars as pl

from elmod_assets.errors import ElmodError
from elmod_assets.recipe.language import Probe

_ITEMS = 240  # of each task
_GERMANY = 1314  # DE, with a number for each letter as an IBAN's checksum has it


def _phone(region: str, chance: random.Random) -> str:
    """Returns a number that has the region's country code, and begins like the region's example number."""
    import phonenumbers

    example = phonenumbers.example_number(region)
    if not example:
        raise ElmodError(f"{region} in the language's probe.countries is no region's code.")
    digits = str(example.national_number)
    rest = chance.randrange(10 ** (len(digits) - 3), 10 ** (len(digits) - 2))
    return f"+{example.country_code} {digits[:2]} {rest}"


def _iban(valid: bool, chance: random.Random) -> str:
    """Returns a German IBAN with the right check digits, or else with any others from 02 to 98."""
    account = chance.randrange(10**17, 10**18)
    check = 98 - int(f"{account}{_GERMANY}00") % 97
    if not valid:
        check = 2 + (check - 2 + chance.randrange(1, 97)) % 97
    compact = f"DE{check:02}{account}"
    return " ".join(compact[at : at + 4] for at in range(0, len(compact), 4))


def _items(rows: list[tuple[str, list[str], int]]) -> pl.DataFrame:
    return pl.DataFrame(rows, ["question", "choices", "answer"], orient="row").with_columns(
        passage=pl.lit("")
    )


def probe_items(probe: Probe) -> dict[str, pl.DataFrame]:
    """Returns two multiple-choice tasks: a phone number's country, and whether an IBAN is valid."""
    if not (probe.countries and probe.yes_and_no):
        raise ElmodError(
            "The language has no `probe` section; add one, or turn evaluation.masking_probe off."
        )
    chance = random.Random(0)
    regions = list(probe.countries)
    phones = []
    for number in range(_ITEMS):
        answer = number % len(regions)
        question = probe.country_question.replace("{}", _phone(regions[answer], chance))
        phones.append((question, list(probe.countries.values()), answer))
    ibans = []
    for number in range(_ITEMS):
        answer = number % 2  # 0 is yes
        question = probe.iban_question.replace("{}", _iban(answer == 0, chance))
        ibans.append((question, probe.yes_and_no, answer))
    return {"probe_phone_country": _items(phones), "probe_iban_validity": _items(ibans)}

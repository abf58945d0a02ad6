"""Items that a model can only answer from the numbers that masking hides. The numbers are drawn at random."""

import random

import polars as pl

from elmod_assets.errors import ElmodError
from elmod_assets.recipe.language import Probe

_ITEMS = 240


def _phone(region: str, chance: random.Random) -> str:
    import phonenumbers

    example = phonenumbers.example_number(region)
    if not example:
        raise ElmodError(f"{region} in the language's probe.countries is no region's code.")
    digits = str(example.national_number)
    return (
        f"+{example.country_code} {digits[:2]} "
        f"{chance.randrange(10 ** (len(digits) - 3), 10 ** (len(digits) - 2))}"
    )


def _iban(valid: bool, chance: random.Random) -> str:
    account = chance.randrange(10**17, 10**18)
    check = (
        98 - (account * 10**6 + 131400) % 97 - 2 + (0 if valid else chance.randrange(1, 97))
    ) % 97 + 2  # 1314 is DE
    compact = f"DE{check:02}{account}"
    return " ".join(compact[at : at + 4] for at in range(0, len(compact), 4))


def probe_items(probe: Probe) -> dict[str, pl.DataFrame]:
    if not (probe.countries and probe.yes_and_no):
        raise ElmodError(
            "The language has no `probe` section; add one, or turn evaluation.masking_probe off."
        )
    chance, regions, numbers = random.Random(0), list(probe.countries), range(_ITEMS)
    countries = [
        (
            probe.country_question.replace("{}", _phone(regions[n % len(regions)], chance)),
            list(probe.countries.values()),
            n % len(regions),
        )
        for n in numbers
    ]
    ibans = [
        (probe.iban_question.replace("{}", _iban(n % 2 == 0, chance)), probe.yes_and_no, n % 2)
        for n in numbers
    ]
    return {
        name: pl.DataFrame(rows, ["question", "choices", "answer"], orient="row").with_columns(
            passage=pl.lit("")
        )
        for name, rows in (("probe_phone_country", countries), ("probe_iban_validity", ibans))
    }

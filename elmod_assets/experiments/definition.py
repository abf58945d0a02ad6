"""An experiment: named changes to the home's recipe."""

import json
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeInt

from elmod_assets.errors import ElmodError
from elmod_assets.recipe.fields import Settings, merge
from elmod_assets.recipe.yaml_file import read_mapping, validate

FOLDER = Path(__file__).parent / "builtin"
PAPER_SIZE = "-paper"
Changes = dict[str, Any]  # dotted keys, as for --set


class Experiment(Settings):
    question: str = ""
    seeds: list[NonNegativeInt] = Field([0, 1, 2], min_length=1)
    common: Changes = {}  # for every variant
    variants: dict[str, Changes] = {}  # the first is what the others are compared with
    grid: dict[str, list[Any]] = {}  # a further variant for each combination of these values

    def all_variants(self) -> dict[str, Changes]:
        combinations = [
            dict(zip(self.grid, values, strict=True)) for values in product(*self.grid.values()) if self.grid
        ]
        names = (
            ", ".join(f"{key.rpartition('.')[2]} {_label(value)}" for key, value in own.items())
            for own in combinations
        )
        return self.variants | dict(zip(names, combinations, strict=True))


def _label(value: Any) -> str:
    return "/".join(map(str, value.values())) if isinstance(value, dict) else str(value)


def assignments(changes: Changes) -> list[str]:
    return [f"{key}={json.dumps(value)}" for key, value in changes.items()]


def load_experiment(name: str) -> Experiment:
    """A built-in one has a section `paper` with what differs at the paper's size."""
    builtin = FOLDER / f"{name.removesuffix(PAPER_SIZE)}.yaml"
    path = builtin if builtin.is_file() else Path(name).expanduser()
    if not path.is_file():
        names = ", ".join(sorted(file.stem for file in FOLDER.iterdir()))
        raise ElmodError(
            f"There is no experiment {name}; name a YAML file, or one of {names}, perhaps with {PAPER_SIZE}."
        )
    content = read_mapping(path)
    paper = content.pop("paper", {}) if path == builtin else {}
    experiment = validate(
        Experiment, merge(content, paper) if name.endswith(PAPER_SIZE) else content, str(path)
    )
    if len(experiment.all_variants()) < 2:
        raise ElmodError(f"{path} has nothing to compare; give it two `variants` or a `grid`.")
    return experiment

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
        """Returns the named variants, and one for each point of the grid."""
        variants = dict(self.variants)
        if self.grid:
            for values in product(*self.grid.values()):
                changes = dict(zip(self.grid, values, strict=True))
                name = ", ".join(
                    f"{key.rpartition('.')[2]} {_label(value)}" for key, value in changes.items()
                )
                variants[name] = changes
        return variants


def _label(value: Any) -> str:
    return "/".join(map(str, value.values())) if isinstance(value, dict) else str(value)


def assignments(changes: Changes) -> list[str]:
    """Returns the changes as --set takes them."""
    return [f"{key}={json.dumps(value)}" for key, value in changes.items()]


def load_experiment(name: str) -> Experiment:
    """Reads a built-in experiment or a file. NAME-paper applies a built-in one's section `paper`."""
    builtin = FOLDER / f"{name.removesuffix(PAPER_SIZE)}.yaml"
    path = builtin if builtin.is_file() else Path(name).expanduser()
    if not path.is_file():
        names = ", ".join(sorted(file.stem for file in FOLDER.iterdir()))
        raise ElmodError(
            f"There is no experiment {name}; name a YAML file, or one of {names}, perhaps with {PAPER_SIZE}."
        )
    content = read_mapping(path)
    paper = content.pop("paper", {}) if path == builtin else {}
    if name.endswith(PAPER_SIZE):
        content = merge(content, paper)
    experiment = validate(Experiment, content, str(path))
    if len(experiment.all_variants()) < 2:
        raise ElmodError(f"{path} has nothing to compare; give it two `variants` or a `grid`.")
    return experiment

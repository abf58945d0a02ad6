"""The stages that export the last checkpoint. An export that disagrees with it is not published."""

import shutil
from functools import partial
from importlib.util import find_spec
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, get_args

from elmod_assets.errors import ElmodError, missing_extra
from elmod_assets.evaluate.chat_stage import CHAT_EVALUATION
from elmod_assets.evaluate.stage import EVALUATION, held_out_texts
from elmod_assets.export.apart import apart
from elmod_assets.export.data_card import DATA_CARD
from elmod_assets.export.destination import filling
from elmod_assets.export.model_card import card_inputs, write_card
from elmod_assets.export.runtimes.source import Source
from elmod_assets.export.web import site
from elmod_assets.recipe.release import Format
from elmod_assets.store.build import Builder
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Check, Manifest
from elmod_assets.store.stage import Catalog, Facts, Output, Stage
from elmod_assets.tokens.mix import MIX, MixFacts
from elmod_assets.tokens.tokenizer import TOKENIZER
from elmod_assets.training.outputs import CheckpointFacts
from elmod_assets.training.phases import ANNEALED, hold_the_mix
from elmod_assets.training.tuning import INSTRUCT, last_phase

FOLDER = "model"
_PACKAGES = {"executorch": "executorch", "mlx": "mlx_lm"}


class ExportFacts(Facts):
    format: str
    checkpoint: str  # a stage
    models: list[dict[str, Any]]  # for each file, what its runtime measured


def lacking(kind: str) -> ElmodError | None:
    """Why this machine cannot check the format."""
    if kind in _PACKAGES and not find_spec(_PACKAGES[kind]):
        return missing_extra(kind, f"The {kind} export")
    if kind in ("gguf", "web") and not (shutil.which("llama-results") and shutil.which("llama-bench")):
        return ElmodError(
            f"The {kind} export is checked with llama.cpp's llama-results and llama-bench; put them on "
            "the PATH, for example with `conda install -c conda-forge llama.cpp`."
        )
    return None


def _check_name(kind: str) -> str:
    return f"{kind}_agrees"


def _build(kind: str, job: Job) -> Output:
    if error := lacking(kind):
        raise error
    checkpoint, folder, log = (
        job.input(last_phase(job.catalog)),
        job.scratch() / FOLDER,
        job.scratch() / "log.txt",
    )
    shape, tokenizer = CheckpointFacts.of(checkpoint).shape, job.input(TOKENIZER).file("tokenizer")
    source = Source(checkpoint.file("weights"), shape, tokenizer, checkpoint.stage == INSTRUCT.name)
    if kind == "web":
        site.prepare(shape)
    sources = len({row.source for row in MixFacts.of(job.input(MIX)).table if row.tokens})
    texts = held_out_texts(job, job.recipe.export.check_tokens // sources).values()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        apart(log, "write", kind, source, folder)
        rows = apart(log, "check", kind, source, folder, [*filter(None, chain(*zip_longest(*texts)))])
    except Exception as error:  # each runtime raises errors of its own
        if isinstance(error, OSError) and error.errno:
            raise
        cause = str(error).strip().partition("\n")[0][:300]
        rows = [{"file": f"The {kind} export", "problem": f"cannot be made or loaded ({cause})"}]
    if bad := next((row for row in rows if "problem" in row), None):
        description = (
            f"{bad['file']} {bad['problem']}, so it is not published; {log} has the runtime's words."
        )
        return Output(
            checks=[Check(name=_check_name(kind), passed=False, description=description, gate=True)]
        )
    write_card(job, checkpoint, kind, rows, folder / "README.md")
    description = " ".join(
        f"{row['file']} has the same token ids, logits within {row['logit_error']:.3f} of their spread, "
        f"and {row['bits_per_byte_cost']:+.2%} in bits per byte."
        for row in rows
    )
    return Output(
        files={FOLDER: folder},
        facts=ExportFacts(format=kind, checkpoint=checkpoint.stage, models=rows),
        checks=[Check(name=_check_name(kind), passed=True, description=description, gate=True)],
    )


def _settings(catalog: Catalog, _: str) -> object:
    return catalog.need(last_phase(catalog)).digest, card_inputs(catalog), catalog.recipe.export.check_tokens


EXPORTS = {
    kind: Stage(
        f"export_{kind}",
        1,
        _settings,
        partial(_build, kind),
        needs=(TOKENIZER, MIX),
        after=(ANNEALED, INSTRUCT, EVALUATION, CHAT_EVALUATION, DATA_CARD),
        facts=ExportFacts,
        checks=(_check_name(kind),),
        prepare=hold_the_mix,
    )
    for kind in get_args(Format)
}


def formats_of(catalog: Catalog) -> list[str]:
    chosen = catalog.recipe.export.formats
    if chosen == "installed":  # web fetches a package, so it has to be asked for
        return [kind for kind in EXPORTS if kind != "web" and not lacking(kind)]
    return [kind for kind in EXPORTS if kind in chosen]


def check_runtimes(catalog: Catalog) -> None:
    """Raises before a run what would stop an export after all the training."""
    for kind in formats_of(catalog):
        if not catalog.find(EXPORTS[kind]) and (error := lacking(kind)):
            raise ElmodError(f"{error} To go without it, change export.formats.")


def export_of(builder: Builder, kind: str) -> Manifest:
    """It is made and checked first if the home has none."""
    with builder.running():
        return builder.make(EXPORTS[kind])[0]


def copy_out(export: Manifest, to: Path) -> None:
    with filling(to) as unfinished:
        shutil.copytree(export.checked(FOLDER), unfinished, dirs_exist_ok=True)

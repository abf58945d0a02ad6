"""The stages that export the last checkpoint. An export that disagrees with it is not published."""

import shutil
from collections.abc import Iterable
from functools import partial
from importlib.util import find_spec
from itertools import zip_longest
from pathlib import Path
from typing import Any, get_args

from elmod_assets.errors import ElmodError, missing_extra
from elmod_assets.evaluate.chat_stage import CHAT_EVALUATION
from elmod_assets.evaluate.stage import EVALUATION, held_out_texts
from elmod_assets.export.data_card import DATA_CARD
from elmod_assets.export.destination import filling
from elmod_assets.export.model_card import card_inputs, write_card
from elmod_assets.export.runtime_process import in_subprocess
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


def models_of(exports: Iterable[Manifest | None]) -> list[dict[str, Any]]:
    """Returns a row for each model file of those exports that exist, with its format."""
    every = [ExportFacts.of(export) for export in exports if export]
    return [{"format": facts.format, **row} for facts in every for row in facts.models]


def missing_runtime(kind: str) -> ElmodError | None:
    """Returns the error that says why this machine cannot check the format, or None if it can."""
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


def _check(kind: str, passed: bool, description: str) -> Check:
    return Check(name=_check_name(kind), passed=passed, description=description, gate=True)


def _texts_to_compare_on(job: Job) -> list[str]:
    """Returns held-out texts, from each source in turn."""
    sources = {row.source for row in MixFacts.of(job.input(MIX)).table if row.tokens}
    by_source = held_out_texts(job, job.recipe.export.check_tokens // len(sources))
    return [text for turn in zip_longest(*by_source.values()) for text in turn if text]


def _build(kind: str, job: Job) -> Output:
    if error := missing_runtime(kind):
        raise error
    checkpoint = job.input(last_phase(job.catalog))
    shape = CheckpointFacts.of(checkpoint).shape
    tokenizer = job.input(TOKENIZER).file("tokenizer")
    source = Source(checkpoint.file("weights"), shape, tokenizer, chat=checkpoint.stage == INSTRUCT.name)
    if kind == "web":
        site.prepare(shape)
    texts = _texts_to_compare_on(job)
    folder = job.scratch() / FOLDER
    log = job.scratch() / "log.txt"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        in_subprocess(log, "write", kind, source, folder)
        rows = in_subprocess(log, "check", kind, source, folder, texts)
    except Exception as error:  # each runtime raises errors of its own
        if isinstance(error, OSError) and error.errno:
            raise
        cause = str(error).strip().partition("\n")[0][:300]
        rows = [{"file": f"The {kind} export", "problem": f"cannot be made or loaded ({cause})"}]
    if bad := next((row for row in rows if "problem" in row), None):
        description = (
            f"{bad['file']} {bad['problem']}, so it is not published; {log} has the runtime's words."
        )
        return Output(checks=[_check(kind, False, description)])
    write_card(job, checkpoint, kind, rows, folder / "README.md")
    description = " ".join(
        f"{row['file']} has the same token ids, logits within {row['logit_error']:.3f} of their spread, "
        f"and {row['bits_per_byte_cost']:+.2%} in bits per byte."
        for row in rows
    )
    return Output(
        files={FOLDER: folder},
        facts=ExportFacts(format=kind, checkpoint=checkpoint.stage, models=rows),
        checks=[_check(kind, True, description)],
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
    """Returns the formats that a run exports."""
    chosen = catalog.recipe.export.formats
    if chosen == "installed":  # web fetches a package, so it has to be asked for
        return [kind for kind in EXPORTS if kind != "web" and not missing_runtime(kind)]
    return [kind for kind in EXPORTS if kind in chosen]


def check_runtimes(catalog: Catalog) -> None:
    """Raises if a runtime is missing, so that a run does not find out after all its training."""
    for kind in formats_of(catalog):
        if not catalog.find(EXPORTS[kind]) and (error := missing_runtime(kind)):
            raise ElmodError(f"{error} To go without it, change export.formats.")


def export_of(builder: Builder, kind: str) -> Manifest:
    """Returns the export in this format, and makes and checks it first if the home has none."""
    with builder.running():
        return builder.make(EXPORTS[kind])[0]


def copy_out(export: Manifest, to: Path) -> None:
    with filling(to) as unfinished:
        shutil.copytree(export.checked(FOLDER), unfinished, dirs_exist_ok=True)

"""A training run keeps the text and the tokenizer that it began with, whatever arrives in the home.

The run lasts from its first step to the end of its last phase. Annealing from a milestone takes up the
text of the milestone's run again.
"""

from contextlib import suppress

from elmod_assets.errors import ElmodError
from elmod_assets.model.plan import ADAMW, MUON
from elmod_assets.recipe.settings import Recipe
from elmod_assets.store.files import fingerprint
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.registry import changing_registry
from elmod_assets.store.stage import STAGES, Catalog

TOKENIZER_NAME, MIX_NAME, BASE_NAME = "tokenizer", "mixed_token_stream", "base_checkpoint"
_LEARNING = {
    "batch_sequences",
    "schedule",
    "max_lr",
    "power_a",
    "power_b",
    "warmup_tokens",
    "weight_decay",
    "clip_norm",
    "continue_from",
}
_FROM_TOKENS_ON = {"tokenizer", "mix", "model", "training", "evaluation", "instruct", "export"}


def _curation(recipe: Recipe) -> object:
    return recipe.model_dump(exclude=_FROM_TOKENS_ON)


def optimizer_of(catalog: Catalog) -> str:
    return catalog.recipe.training.optimizer or (ADAMW if catalog.registry.trained_with_adamw else MUON)


def learning_settings(catalog: Catalog) -> dict[str, object]:
    """Returns the settings under `training` that change what the stable phase learns.

    AdamW and bf16 go without saying, so that stored checkpoints keep their addresses.
    """
    training, optimizer = catalog.recipe.training, optimizer_of(catalog)
    settings = training.model_dump(include=_LEARNING)
    settings |= {} if optimizer == ADAMW else {"optimizer": optimizer}
    return settings | ({"fp8": True} if training.fp8 else {})


def run_key(catalog: Catalog) -> str:
    """Returns a hash of the stable phase's settings, and of a variant's own settings for curation."""
    recipe, curation = catalog.recipe, _curation(catalog.recipe)
    with suppress(ElmodError):
        curation = None if curation == _curation(catalog.home.recipe()) else curation
    return fingerprint(
        curation,
        recipe.tokenizer.model_dump(exclude={"compare_with"}),
        recipe.mix.model_dump(exclude={"anneal_weights", "anneal_best_share"}),
        recipe.model,
        learning_settings(catalog),
    )


def _annealing(recipe: Recipe) -> str:
    return fingerprint(recipe.mix, recipe.training.anneal_lr)


def _own_keys(catalog: Catalog, stable: str) -> list[str]:
    """Returns the keys under which the registry may have this recipe's run. A new run takes the last.

    A variant that anneals otherwise than the home has a key of its own, so that it ends by itself.
    """
    annealing = _annealing(catalog.recipe)
    keys = [f"{stable}-{annealing}"]
    with suppress(ElmodError):
        if annealing == _annealing(catalog.home.recipe()):
            keys.append(stable)
    return keys


def begin_run(catalog: Catalog, mix: Manifest) -> None:
    if not catalog.recipe.training.anneal_from:
        with changing_registry(catalog.home) as registry:
            registry.training_runs[_own_keys(catalog, run_key(catalog))[-1]] = mix.fingerprint


def end_run(catalog: Catalog) -> None:
    if not catalog.recipe.training.anneal_from:
        with changing_registry(catalog.home) as registry:
            for key in _own_keys(catalog, run_key(catalog)):
                registry.training_runs.pop(key, None)


def give_up_run(catalog: Catalog) -> None:
    """Ends the run, and those of the variants that anneal from its base."""
    stable = run_key(catalog)
    with changing_registry(catalog.home) as registry:
        runs = registry.training_runs.items()
        registry.training_runs = {key: mix for key, mix in runs if not key.startswith(stable)}


def name_of(milestone: Manifest) -> str:
    return f"{milestone.facts['last_step']}-{milestone.fingerprint[:6]}"


def milestones(catalog: Catalog) -> dict[str, Manifest]:
    """Returns them by name, oldest first. The end of a stable phase is one too."""
    return {name_of(manifest): manifest for manifest in Manifest.all_in(catalog.home.folder(BASE_NAME))}


def milestone(catalog: Catalog, wanted: int | str) -> Manifest:
    """Finds a milestone by its name, or by its step if only one run has a milestone there."""
    every, given = milestones(catalog), str(wanted).strip().lower()
    names = [name for name in every if given in (name, name.partition("-")[0])]
    if len(names) > 1:
        raise ElmodError(f"Several runs have a milestone at step {wanted}; name one of {', '.join(names)}.")
    if not names:
        raise ElmodError(f"The home has no milestone {wanted}; `elmod milestones` lists those that it has.")
    return every[names[0]]


def kept_base(catalog: Catalog) -> Manifest | None:
    with suppress(ElmodError):  # training says what is wrong, and readers go on
        if wanted := catalog.recipe.training.anneal_from:
            return milestone(catalog, wanted)
    return None


def kept_mix(catalog: Catalog) -> Manifest | None:
    if base := kept_base(catalog):
        return catalog.input_of(base, STAGES[MIX_NAME])
    if not (runs := catalog.registry.training_runs):
        return None
    stable = run_key(catalog)
    keys = _own_keys(catalog, stable)
    if stable not in keys:  # a variant joins any run whose base it can share
        keys += sorted(key for key in runs if key.startswith(stable))
    address = next((runs[key] for key in keys if key in runs), None)
    return Manifest.read(catalog.home.folder(MIX_NAME), address) if address else None


def kept_tokenizer(catalog: Catalog) -> Manifest | None:
    mix = kept_mix(catalog)
    return mix and catalog.input_of(mix, STAGES[TOKENIZER_NAME])

"""The stages' checks as Dagster shows them."""

import dagster as dg

from elmod_assets.graph import Node
from elmod_assets.store.manifest import Check, Manifest

_DESCRIPTIONS = {
    "all_files_read": "Each input file was read to its end. `crawl.max_bad_files` allows exceptions.",
    "counts_add_up": "Each document that came in was either kept or dropped for a reason.",
    "usual_yield": "The filters keep about the same share of this crawl as of the others.",
    "signals_have_values": "Each of the recipe's own signals gives at least one document a value.",
    "no_pii_left": "A second look at the masked text finds no personal data.",
    "all_rows_usable": "The rows of the instruction data could be read as conversations.",
    "replies_readable": "At least half of the judge's replies hold a score.",
    "all_answered": "The LLM answered each request. The next run asks again for those that it did not.",
    "better_than_chance": "The model's predictions agree with labels that it was not fitted on.",
    "output_usable": "Enough of what the LLM wrote has passed the checks on its form and content.",
    "text_round_trips": "Encoding and decoding the sample gives the same text back.",
    "meets_its_weights": "Each source has the share of the tokens that the recipe asks for.",
    "has_text_to_anneal_on": "The annealing phase has at least half of `mix.anneal_share`.",
    "loss_is_finite_and_falls": "The training loss stayed finite, and went down.",
    "beats_the_untrained_model": "Held-out text costs fewer bits per byte than with an untrained model.",
    "held_out_loss_falls": "Fine-tuning has lowered the loss on conversations that it did not see.",
}
_AGREES = "_agrees"


def _description(name: str) -> str:
    if name.endswith(_AGREES):
        return f"The export as {name.removesuffix(_AGREES)} predicts what the checkpoint does."
    return _DESCRIPTIONS.get(name, f"Checks that this holds: {name.replace('_', ' ')}.")


def _names(node: Node) -> list[str]:
    return list(dict.fromkeys(check for stage in node.stages for check in stage.checks))


def specs(node: Node, partitions: dg.PartitionsDefinition | None) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(name, asset=node.name, description=_description(name), partitions_def=partitions)
        for name in _names(node)
    ]


def result(name: str, checks: list[Check]) -> dg.AssetCheckResult:
    shown = [check for check in checks if not check.passed] or checks
    is_gate = any(check.gate for check in shown)
    return dg.AssetCheckResult(
        check_name=name,
        passed=all(check.passed for check in checks),
        description=" ".join(dict.fromkeys(check.description for check in shown))
        or "There is nothing to check.",
        severity=dg.AssetCheckSeverity.ERROR if is_gate else dg.AssetCheckSeverity.WARN,
    )


def results(node: Node, manifests: list[Manifest]) -> list[dg.AssetCheckResult]:
    made = [check for manifest in manifests for check in manifest.checks]
    return [result(name, [check for check in made if check.name == name]) for name in _names(node)]

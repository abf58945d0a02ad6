"""`elmod milestones` and `elmod evaluate`."""

from datetime import datetime

from elmod_assets.cli import options as o
from elmod_assets.cli.terminal import say, show_json, show_table, warn


def milestones(json: o.JsonOption = False, home: o.HomeOption = None) -> None:
    """Lists the checkpoints that can be annealed from, also those of a run that is at work."""
    from elmod_assets.tokens import kept
    from elmod_assets.training.outputs import CheckpointFacts

    rows = []
    for name, manifest in kept.milestones(o.open_catalog(home)).items():
        facts = CheckpointFacts.of(manifest)
        rows.append(
            {
                "name": name,
                "run": (facts.milestone_of or manifest.fingerprint)[:6],
                "stored": datetime.fromtimestamp(manifest.finished).isoformat(" ", "minutes"),
                "tokens": facts.tokens,
                "loss": facts.loss,
                **{f"held_out_{source}": loss for source, loss in facts.held_out_losses.items()},
            }
        )
    empty_row = dict.fromkeys(name for row in rows for name in row)  # runs may hold out different sources
    if json:
        show_json(rows)
    elif rows:
        show_table([empty_row | row for row in rows])
    else:
        say("The home has no milestone yet; training keeps one every training.milestone_steps steps.")


def evaluate(
    checkpoint: o.CheckpointOption = None,
    json: o.JsonOption = False,
    recipe: o.RecipeOption = None,
    settings: o.SetOption = None,
    home: o.HomeOption = None,
) -> None:
    """Measures a checkpoint as the recipe says, and trains nothing."""
    from elmod_assets.curate.benchmarks import BENCHMARKS
    from elmod_assets.evaluate.chat_stage import CHAT_EVALUATION
    from elmod_assets.evaluate.stage import EVALUATION, results_of
    from elmod_assets.graph import NODES
    from elmod_assets.last_build import checkpoint_view
    from elmod_assets.store.build import Builder

    view = o.with_notices(checkpoint_view(o.open_catalog(home, recipe, settings), checkpoint))
    builder = Builder(view, report=warn)
    stages = [stage for stage in (EVALUATION, CHAT_EVALUATION) if NODES[stage.name].units(view)]
    with builder.running():
        builder.make(BENCHMARKS)
        rows = results_of(builder.make(stage)[0] for stage in stages)
    if json:
        show_json(rows)
    else:
        show_table(rows)

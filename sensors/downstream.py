"""The sensors that let the mix follow the crawls, and the model follow the mix.

They go by fingerprints, since Dagster's own staleness stops working at 100 partitions.
"""

import dagster as dg

from elmod_assets.assets.guards import refuse_to_lose_crawls
from elmod_assets.assets.jobs import MIX_ASSETS, MODEL_ASSETS, all_job, crawl_job, mix_job, model_job
from elmod_assets.curate.exclusions import EXCLUSIONS, awaiting_opt_outs
from elmod_assets.errors import ElmodError
from elmod_assets.quality.scores import SCORES
from elmod_assets.sensors.launching import attempt, sensor_for
from elmod_assets.store.files import entries, fingerprint
from elmod_assets.store.stage import Catalog
from elmod_assets.synthetic.rephrase import REPHRASED_CORPUS
from elmod_assets.tokens.mix import MIX
from elmod_assets.tokens.sources import ready_crawls
from elmod_assets.tokens.tokenizer import TOKENIZER
from elmod_assets.work import pending

_UNDER_WAY = [dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED")]


def _is_busy(context: dg.SensorEvaluationContext, *jobs: str) -> bool:
    return any(
        context.instance.get_runs_count(dg.RunsFilter(job_name=job, statuses=_UNDER_WAY)) for job in jobs
    )


def _skip(why: str) -> dg.SensorResult:
    return dg.SensorResult(skip_reason=why)


def _result(subject: str, outcome: dg.RunRequest | str) -> dg.SensorResult:
    return _skip(f"{subject} {outcome}.") if isinstance(outcome, str) else dg.SensorResult([outcome])


@sensor_for(mix_job)
def mix_sensor(context: dg.SensorEvaluationContext, catalog: Catalog) -> dg.SensorResult:
    """Brings the mix up to date with the crawls that are built."""
    crawls = ready_crawls(catalog)
    by_sensor = any(entry.by_sensor for entry in catalog.registry.crawls.values())
    if not (by_sensor or entries(catalog.home.folder(MIX.name))):
        return _skip("There is no mix yet, and no sensor has built a crawl; the job build_all makes one.")
    if _is_busy(context, all_job.name, crawl_job.name, mix_job.name):
        return _skip("A crawl or the mix is being built.")
    if waiting := awaiting_opt_outs(catalog):
        return _skip(f"Newer opt-outs are not yet applied to {', '.join(waiting)}.")
    try:
        refuse_to_lose_crawls(catalog, tokenized=False)
    except ElmodError as error:
        return _skip(str(error))
    if not crawls:
        return _skip("No crawl is curated and scored yet.")
    stages = (SCORES, EXCLUSIONS, REPHRASED_CORPUS, TOKENIZER)
    inputs = [catalog.find(stage, crawl) for crawl in crawls for stage in stages]
    digests = [manifest.digest if manifest else None for manifest in inputs]
    work = pending(catalog, MIX_ASSETS, [])
    state = fingerprint(catalog.recipe_key, digests, [item.node.name for item in work])
    if not work and (waiting := [item.crawl for item in pending(catalog, [REPHRASED_CORPUS.name], crawls)]):
        return _skip(
            f"The mix has all but the rewrites of {', '.join(waiting)}; the job build_all makes them."
        )
    return _result("The mix", attempt(context, catalog, f"mix:{state}", work))


@sensor_for(model_job, running=False)
def training_sensor(context: dg.SensorEvaluationContext, catalog: Catalog) -> dg.SensorResult:
    """Trains and evaluates a model on each new mix. Stopped until you turn it on."""
    if _is_busy(context, all_job.name, crawl_job.name, mix_job.name, model_job.name):
        return _skip("A crawl, the mix or a model is being built.")
    if not (mix := catalog.find(MIX)):
        return _skip("The mix is missing or out of date.")
    try:
        refuse_to_lose_crawls(catalog)
    except ElmodError as error:
        return _skip(str(error))
    goal = f"model:{fingerprint(catalog.recipe_key, mix.digest)}"
    return _result("The model", attempt(context, catalog, goal, pending(catalog, MODEL_ASSETS, [])))

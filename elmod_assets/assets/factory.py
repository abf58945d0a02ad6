"""What all assets share: build the node's stages, report their checks, and describe the result."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import dagster as dg

from elmod_assets.errors import ElmodError
from elmod_assets.graph import NODES
from elmod_assets.resources.compute import ComputeResource
from elmod_assets.resources.llm import LlmResource
from elmod_assets.resources.store import StoreResource
from elmod_assets.resources.trainer import TrainerResource
from elmod_assets.store.build import Builder, CheckFailed
from elmod_assets.store.files import fingerprint
from elmod_assets.store.manifest import Check, Manifest
from elmod_assets.store.stage import NO_SOURCE, Catalog

warnings.filterwarnings("ignore", "Specifying a partitions_def on an AssetCheckSpec", dg.PreviewWarning)

CRAWLS = dg.DynamicPartitionsDefinition(name="crawl")
# On runs of `elmod run` and of the sensors. Without it, materializing a pinned asset fits it anew.
KEEP_PINNED = {"elmod/pinned": "keep"}
REFRESH = {"elmod/pinned": "refresh"}  # builds any asset anew
Metadata = dict[str, Any]


@dataclass(frozen=True)
class Built:
    catalog: Catalog
    crawl: str
    manifests: list[Manifest]
    name: str

    @property
    def manifest(self) -> Manifest:
        """That of the stage which the asset is named after."""
        return next(manifest for manifest in self.manifests if manifest.stage == self.name)


def _result(name: str, checks: list[Check]) -> dg.AssetCheckResult:
    shown = [check for check in checks if not check.passed] or checks
    return dg.AssetCheckResult(
        check_name=name,
        passed=all(check.passed for check in checks),
        description=" ".join(dict.fromkeys(check.description for check in shown))
        or "There is nothing to check.",
        severity=dg.AssetCheckSeverity.ERROR
        if any(check.gate for check in shown)
        else dg.AssetCheckSeverity.WARN,
    )


def asset_in(group: str) -> Callable[[Callable[[Built], Metadata]], dg.AssetsDefinition]:
    """The function's name picks the node, its docstring is shown in the UI, and it returns the metadata."""

    def define(describe: Callable[[Built], Metadata]) -> dg.AssetsDefinition:
        node = NODES[describe.__name__]
        partitions = CRAWLS if node.per_crawl else None
        checks = list(dict.fromkeys(check for stage in node.stages for check in stage.checks))

        @dg.asset(
            name=node.name,
            group_name=group,
            description=inspect.getdoc(describe),
            deps=list(node.deps),
            partitions_def=partitions,
            check_specs=[
                dg.AssetCheckSpec(check, asset=node.name, partitions_def=partitions) for check in checks
            ],
            code_version=".".join(str(stage.version) for stage in node.stages),
            output_required=False,
        )
        def build(
            context: dg.AssetExecutionContext,
            store: StoreResource,
            compute: ComputeResource,
            llm: LlmResource,
            trainer: TrainerResource,
        ) -> Iterator[Any]:
            catalog, crawl = store.catalog, context.partition_key if node.per_crawl else NO_SOURCE
            builder = Builder(
                catalog,
                compute.workers,
                llm.spending(),
                trainer.trainer(context, lambda line: store.show(f"{node.name}: {line}")),
                context.run.run_id,
                lambda message: store.report(context, message),
            )
            tags = context.run.tags.items()
            refresh = REFRESH.items() <= tags or (node.pinned and not KEEP_PINNED.items() <= tags)
            try:
                catalog.reload()
                made = [builder.make(stage, source, refresh) for stage, source in node.units(catalog, crawl)]
            except ElmodError as error:
                if isinstance(error, CheckFailed):
                    yield _result(error.check.name, [error.check])
                raise dg.Failure(str(error)) from None
            manifests = [manifest for manifest, _ in made]
            metadata = (
                describe(Built(catalog, crawl, manifests, node.name))
                if made
                else {"note": "The recipe has none."}
            )
            metadata |= {
                "reused": not any(fresh for _, fresh in made),
                "seconds": round(sum(manifest.seconds for manifest in manifests), 2),
                "variant": bool(store.recipe or store.settings),
            }
            yield dg.MaterializeResult(
                metadata=metadata,
                data_version=dg.DataVersion(fingerprint([manifest.digest for manifest in manifests])),
                check_results=[
                    _result(name, [c for m in manifests for c in m.checks if c.name == name])
                    for name in checks
                ],
            )

        return build

    return define

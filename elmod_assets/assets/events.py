"""The events that tell Dagster what an asset holds, and whether that is up to date.

Dagster calls an asset unsynced if the tags of its last materialization differ from the asset's code version,
or from its inputs' data versions. Only fingerprints know the truth, so the tags are set to say what they say.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import dagster as dg

from elmod_assets.assets import checks
from elmod_assets.graph import NODES, Node
from elmod_assets.lineage.address import explorer_url
from elmod_assets.store.files import fingerprint
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.shard import Damaged
from elmod_assets.store.stage import Catalog

Metadata = dict[str, Any]
Event = dg.AssetMaterialization | dg.AssetCheckEvaluation
_OUTPUT, _LINKS = "elmod/output", "elmod/links"  # hashes of what the metadata describes and links to
_WITH_LINKS = {"explorer", "examples"}
_CODE_VERSION, _DATA_VERSION = "dagster/code_version", "dagster/data_version"
_INPUT_VERSION, _INPUT_EVENT = "dagster/input_data_version/", "dagster/input_event_pointer/"
_NO_VERSION = "INITIAL"  # Dagster's word for that of an input without a materialization
_OUT_OF_DATE = "out_of_date"
_NO_LATER_EVENT = str(2**53)
DESCRIBE: dict[str, Callable[[Built], Metadata]] = {}  # by asset; `asset_in` fills it


def code_version(node: Node) -> str:
    return ".".join(str(stage.version) for stage in node.stages)


def input_versions(instance: dg.DagsterInstance, node: Node) -> dict[str, str]:
    """Returns the tags with the data versions that the node's inputs have in Dagster now."""
    keys = [dg.AssetKey(dep) for dep in node.deps if not NODES[dep].per_crawl]
    latest = instance.get_latest_materialization_events(keys) if keys else {}
    tags = {key.path[0]: (entry.tags if (entry := latest.get(key)) else None) or {} for key in keys}
    return {_INPUT_VERSION + dep: own.get(_DATA_VERSION, _NO_VERSION) for dep, own in tags.items()}


@dataclass(frozen=True)
class Built:
    """An asset's output, for one crawl if the asset has partitions."""

    catalog: Catalog
    crawl: str
    manifests: list[Manifest]
    name: str

    @property
    def node(self) -> Node:
        return NODES[self.name]

    @property
    def manifest(self) -> Manifest:
        """That of the stage which the asset is named after."""
        return next(manifest for manifest in self.manifests if manifest.stage == self.name)

    @property
    def data_version(self) -> str:
        return fingerprint([manifest.digest for manifest in self.manifests])

    @property
    def key(self) -> str:
        return fingerprint([manifest.edition for manifest in self.manifests])

    def tags(self, metadata: Metadata) -> dict[str, str]:
        """They keep Dagster from comparing partitions: a new crawl does not put a tokenizer out of date."""
        crawled = [dep for dep in self.node.deps if NODES[dep].per_crawl]
        tags = {_OUTPUT: self.key} | {_INPUT_EVENT + dep: _NO_LATER_EVENT for dep in crawled}
        return tags | (self._links if metadata.keys() & _WITH_LINKS else {})

    @property
    def _links(self) -> dict[str, str]:
        return {_LINKS: fingerprint(explorer_url(self.catalog.home))}

    def metadata(self, reused: bool) -> Metadata:
        try:
            own = DESCRIBE[self.name](self) if self.manifests else {"note": "The recipe has none."}
        except (Damaged, FileNotFoundError) as error:  # the other assets must still be shown
            own = {"note": f"It cannot be described: {error}"}
        return own | {"reused": reused, "seconds": round(sum(m.seconds for m in self.manifests), 2)}

    def is_told_by(self, event: dg.AssetMaterialization, inputs: Mapping[str, str]) -> bool:
        """Whether Dagster shows this output, and shows it as up to date."""
        wanted = {_OUTPUT: self.key, _CODE_VERSION: code_version(self.node), **inputs}
        return (wanted | self._links).items() <= (self._links | dict(event.tags or {})).items()

    def events(self, inputs: Mapping[str, str], reused: bool) -> list[Event]:
        """Returns what the asset's own step would report. `inputs` is from `input_versions`."""
        versions = {_CODE_VERSION: code_version(self.node), _DATA_VERSION: self.data_version}
        for dep in self.node.deps:
            versions[_INPUT_VERSION + dep] = inputs.get(_INPUT_VERSION + dep, _NO_VERSION)
            versions[_INPUT_EVENT + dep] = _NO_LATER_EVENT
        key, partition, metadata = dg.AssetKey(self.name), self.crawl or None, self.metadata(reused)
        return [
            dg.AssetMaterialization(key, None, metadata, partition, versions | self.tags(metadata)),
            *(
                dg.AssetCheckEvaluation(
                    key,
                    check.check_name or "",
                    check.passed,
                    severity=check.severity,
                    description=check.description,
                    partition=partition,
                )
                for check in checks.results(self.node, self.manifests)
            ),
        ]


def says_out_of_date(event: dg.AssetMaterialization) -> bool:
    return (event.tags or {}).get(_CODE_VERSION) == _OUT_OF_DATE


def out_of_date(last: dg.AssetMaterialization) -> dg.AssetMaterialization:
    """Returns the event that makes Dagster show it as unsynced. Plots and links stay with the one before."""
    note = "Out of date, as `elmod plan` says. These are the figures of the last build."
    figures = {
        name: value
        for name, value in last.metadata.items()
        if not isinstance(value, dg.MarkdownMetadataValue | dg.UrlMetadataValue)
    }
    tags = {**(last.tags or {}), _CODE_VERSION: _OUT_OF_DATE}
    return dg.AssetMaterialization(last.asset_key, None, {"state": note} | figures, last.partition, tags)

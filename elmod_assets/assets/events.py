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
# Tags with hashes of the output that the metadata describes, and of the address that it links to.
_OUTPUT = "elmod/output"
_LINKS = "elmod/links"
_METADATA_WITH_LINKS = {"explorer", "examples"}
_CODE_VERSION = "dagster/code_version"
_DATA_VERSION = "dagster/data_version"
_INPUT_VERSION = "dagster/input_data_version/"
_INPUT_EVENT = "dagster/input_event_pointer/"
_NO_VERSION = "INITIAL"  # Dagster's data version of an input without a materialization
_OUT_OF_DATE = "out_of_date"
_NO_LATER_EVENT = str(2**53)
DESCRIBE: dict[str, Callable[[Built], Metadata]] = {}  # each asset's metadata function; `asset_in` fills it


def code_version(node: Node) -> str:
    return ".".join(str(stage.version) for stage in node.stages)


def input_versions(instance: dg.DagsterInstance, node: Node) -> dict[str, str]:
    """Returns the tags with the data versions that the node's inputs have in Dagster now."""
    keys = [dg.AssetKey(dep) for dep in node.deps if not NODES[dep].per_crawl]
    latest = instance.get_latest_materialization_events(keys) if keys else {}
    versions = {}
    for key in keys:
        event = latest.get(key)
        tags = (event.tags or {}) if event else {}
        versions[_INPUT_VERSION + key.path[0]] = tags.get(_DATA_VERSION, _NO_VERSION)
    return versions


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
        """The manifest of the stage that the asset is named after."""
        return next(manifest for manifest in self.manifests if manifest.stage == self.name)

    @property
    def data_version(self) -> str:
        return fingerprint([manifest.digest for manifest in self.manifests])

    @property
    def key(self) -> str:
        return fingerprint([manifest.edition for manifest in self.manifests])

    def tags(self, metadata: Metadata) -> dict[str, str]:
        """Returns the tags for a materialization with this metadata."""
        tags = {_OUTPUT: self.key}
        for dep in self.node.deps:
            # This keeps Dagster from comparing partitions: a new crawl does not put a tokenizer out of date.
            if NODES[dep].per_crawl:
                tags[_INPUT_EVENT + dep] = _NO_LATER_EVENT
        if metadata.keys() & _METADATA_WITH_LINKS:
            tags[_LINKS] = self._links_hash
        return tags

    @property
    def _links_hash(self) -> str:
        return fingerprint(explorer_url(self.catalog.home))

    def metadata(self, reused: bool) -> Metadata:
        try:
            described = DESCRIBE[self.name](self) if self.manifests else {"note": "The recipe has none."}
        except (Damaged, FileNotFoundError) as error:  # the other assets must still be shown
            described = {"note": f"It cannot be described: {error}"}
        seconds = sum(manifest.seconds for manifest in self.manifests)
        return described | {"reused": reused, "seconds": round(seconds, 2)}

    def is_shown_by(self, event: dg.AssetMaterialization, inputs: Mapping[str, str]) -> bool:
        """Returns whether the event describes this output, as up to date and with links that still work."""
        tags = event.tags or {}
        if _LINKS in tags and tags[_LINKS] != self._links_hash:
            return False
        wanted = {_OUTPUT: self.key, _CODE_VERSION: code_version(self.node), **inputs}
        return all(tags.get(name) == value for name, value in wanted.items())

    def events(self, inputs: Mapping[str, str], reused: bool) -> list[Event]:
        """Returns what the asset's own step would report. `inputs` is from `input_versions`."""
        versions = {_CODE_VERSION: code_version(self.node), _DATA_VERSION: self.data_version}
        for dep in self.node.deps:
            versions[_INPUT_VERSION + dep] = inputs.get(_INPUT_VERSION + dep, _NO_VERSION)
            versions[_INPUT_EVENT + dep] = _NO_LATER_EVENT
        key = dg.AssetKey(self.name)
        partition = self.crawl or None
        metadata = self.metadata(reused)
        materialization = dg.AssetMaterialization(
            key, metadata=metadata, partition=partition, tags=versions | self.tags(metadata)
        )
        evaluations = [
            dg.AssetCheckEvaluation(
                key,
                check.check_name or "",
                check.passed,
                severity=check.severity,
                description=check.description,
                partition=partition,
            )
            for check in checks.results(self.node, self.manifests)
        ]
        return [materialization, *evaluations]


def says_out_of_date(event: dg.AssetMaterialization) -> bool:
    return (event.tags or {}).get(_CODE_VERSION) == _OUT_OF_DATE


def out_of_date(last: dg.AssetMaterialization) -> dg.AssetMaterialization:
    """Returns the event that makes Dagster show an asset as unsynced. It repeats no plots and no links."""
    note = "Out of date, as `elmod plan` says. These are the figures of the last build."
    figures = {
        name: value
        for name, value in last.metadata.items()
        if not isinstance(value, dg.MarkdownMetadataValue | dg.UrlMetadataValue)
    }
    tags = {**(last.tags or {}), _CODE_VERSION: _OUT_OF_DATE}
    return dg.AssetMaterialization(
        last.asset_key, metadata={"state": note} | figures, partition=last.partition, tags=tags
    )

"""Changing a home's deployment, without leaving its store behind."""

import uuid
from pathlib import Path

import yaml

from elmod_assets.errors import ElmodError, store_errors
from elmod_assets.recipe.yaml_file import read_mapping
from elmod_assets.store.deployment import Deployment
from elmod_assets.store.files import entries, read_json, subfolders, write_json, write_text
from elmod_assets.store.home import Home, Marker


def _claim(home: Home, bucket: Path) -> None:
    """Locks are files in the home, so a bucket's store must have one home."""
    marker, claim = home.read(home.marker.name, Marker), bucket / home.marker.name
    if claim.exists() and read_json(claim).get("id") != marker.id:
        raise ElmodError(f"{bucket} holds the store of another home; choose another prefix.")
    marker.id = marker.id or uuid.uuid4().hex
    home.write(home.marker.name, marker)
    write_json(claim, marker)


def deploy(home: Home, deployment: Deployment) -> None:
    deployment.check_extras()
    base = deployment.bucket() or home.path
    with store_errors():
        stages = set(subfolders(home.store))
        if base != home.base and not stages <= set(entries(base / "store")):
            raise ElmodError(
                f"The home has built things already; copy {home.store} to {base / 'store'} first, for "
                "example with `aws s3 sync`."
            )
        home.mark()
        if deployment.store and deployment.store != home.deployment.store:
            _claim(home, base)
    write_text(home.deployment_file, yaml.safe_dump(deployment.model_dump()))
    if deployment.postgres_env != home.deployment.postgres_env:
        instance = read_mapping(home.dagster / "dagster.yaml") | {"storage": deployment.dagster_storage()}
        write_text(home.dagster / "dagster.yaml", yaml.safe_dump({k: v for k, v in instance.items() if v}))

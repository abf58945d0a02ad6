"""The step from format 1 to format 2. Each part can be repeated, so a kill is harmless."""

from elmod_assets.errors import ElmodError, store_errors
from elmod_assets.store.home import FORMAT_VERSION, Home, Marker
from elmod_assets.store.runs import live_runs


def _is_done(marker: Marker) -> bool:
    return marker.format_version == FORMAT_VERSION and not marker.migrating_from


def migrate(home: Home) -> None:
    """Does nothing to a home of the present format."""
    if _is_done(home.read(home.marker.name, Marker)):
        return
    from elmod_assets.migration.steps import to_format_2

    with home.lock("migration"), store_errors():
        if _is_done(marker := home.read(home.marker.name, Marker)):
            return
        if live := live_runs(home):
            raise ElmodError(
                f"Run {live[0]} of an earlier ELMOD is at work in {home.path}; let it end first."
            )
        home.recipe()  # one that cannot be read stops it here, while the earlier ELMOD still opens the home
        home.write(home.marker.name, Marker(id=marker.id, migrating_from=1))
        to_format_2(home)
        home.write(home.marker.name, Marker(id=marker.id))

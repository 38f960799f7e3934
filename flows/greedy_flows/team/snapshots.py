"""Keeps runs that start by themselves off uploaded snapshots, on which they would never see new data."""

from collections.abc import Mapping
from pathlib import Path

from greedy_core.errors import InputError
from greedy_core.spec import Spec, parse_spec
from greedy_infra.store import Store
from greedy_tasks.upload import local_locations, uploaded_locations

from .server import Json


def snapshots_of(store: Store, spec: Spec, upload: bool) -> dict[str, str]:
    """The data settings whose files a worker would find only as an upload, such as {"labels": "labels.csv"}."""
    return uploaded_locations(store, spec) | (local_locations(spec) if upload else {})


def refuse_snapshots(snapshots: Mapping[str, str], starter: str) -> None:
    """Refuse if there are any. `starter` is what would start the runs, such as "A schedule"."""
    if not snapshots:
        return
    listed = ", ".join(f"data.{setting} ({location})" for setting, location in snapshots.items())
    raise InputError(
        f"{starter} would retrain on one uploaded snapshot of {listed}, and never see new data.\n"
        "Keep the data at an s3:// or https:// address that the workers read. "
        "Or, if it is on a disk that they mount, deploy with --no-upload."
    )


def unshared_snapshots(store: Store, tuning: Spec, pretraining: Spec, upload: bool) -> dict[str, str]:
    """The snapshots of a chained fine-tuning that the pretraining before it doesn't bring anew."""

    def place(spec: Spec, location: str) -> str:
        return location if "://" in location else str(Path(spec.data.root, Path(location).expanduser()).resolve())

    brought = {setting: place(pretraining, at) for setting, at in snapshots_of(store, pretraining, upload).items()}
    own = snapshots_of(store, tuning, upload)
    return {setting: at for setting, at in own.items() if place(tuning, at) != brought.get(setting)}


def with_new_data(store: Store, document: Json, new_data: Json) -> Json:
    """A spec in which each upload is replaced by the same setting of `new_data`, a pretraining's `data`."""
    data = dict(document["data"])
    for setting in uploaded_locations(store, parse_spec(document)):
        location = new_data.get(setting)
        if location is None:
            raise InputError(
                f"The fine-tuning needs data.{setting}, and the pretraining that it follows had none.\n"
                "Submit a spec that has it, or deploy again."
            )
        is_relative = "://" not in location and not Path(location).is_absolute()
        data[setting] = f"{new_data.get('root', '.').rstrip('/')}/{location}" if is_relative else location
    return document | {"data": data}

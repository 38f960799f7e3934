"""The registry: what is in it, and which version is the champion."""

import json

from greedy_core.errors import InputError
from greedy_infra.registry import Version
from greedy_infra.services import open_services

from .results import ChampionChange, VersionInfo

_LINEAGE = ("layers", "tuned", "folds", "evidence", "data", "labels", "base", "code", "flow_run_id", "report")


def models(name: str | None = None) -> list[VersionInfo]:
    """Every version, of every model or of one."""
    registry = open_services().registry
    names = [registry.resolve(name).name] if name else registry.names()
    found = []
    for model in names:
        aliases = registry.aliases(model)
        found += [_describe(version, aliases) for version in registry.versions(model) if "greedy.files" in version.tags]
    return found


def promote(model: str) -> ChampionChange:
    """Make this version the champion, whatever its scores. It must open."""
    from greedy_tasks.versions.registered import load_model

    services = open_services()
    registry = services.registry
    version = registry.resolve(model)
    load_model(services, version)
    with registry.changing(version.name):
        before = registry.crown(version)
    return {"model": version.uri, "previous": f"models:/{version.name}/{before}" if before else None}


def rollback(name: str) -> ChampionChange:
    """Bring back the champion before this one."""
    registry = open_services().registry
    bare = registry.resolve(name).name
    if bare != name.removeprefix("models:/"):
        raise InputError(f"rollback takes a name alone, such as {bare}.\nTo choose the version, use `greedy promote`.")
    with registry.changing(bare):
        before = registry.champion(bare)
        return {"model": registry.step_back(bare).uri, "previous": before.uri if before else None}


def _describe(version: Version, aliases: dict[str, int]) -> VersionInfo:
    tags = {name.removeprefix("greedy."): value for name, value in version.tags.items()}
    decision = json.loads(tags.get("promotion", "null"))
    return {
        "model": version.uri,
        "name": version.name,
        "version": version.number,
        "aliases": sorted(alias for alias, number in aliases.items() if number == version.number),
        "created": version.created.isoformat(timespec="seconds"),
        "run_id": version.run_id,
        "metrics": json.loads(tags["metrics"]),
        "drift": decision.pop("drift") if decision else [],
        "promotion": decision,
        "lineage": {name: tags[name] for name in _LINEAGE if name in tags},
    }

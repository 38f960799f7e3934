"""The registry of a home, read straight from its database, since importing MLflow takes longer than a prediction.

Every change still goes through MLflow.
"""

import shutil
from pathlib import Path

from ..registry import Registry, Version, created_at
from .mlflow_database import local_path


class HomeRegistry(Registry):
    def names(self) -> list[str]:
        return [name for (name,) in self.tracker.home.query("SELECT name FROM registered_models ORDER BY name")]

    def versions(self, name: str) -> list[Version]:
        # One query, so that a version which is being registered comes with all its tags or not at all.
        rows = self.tracker.home.query(
            "SELECT version, run_id, creation_time, key, value"
            " FROM model_versions LEFT JOIN model_version_tags USING (name, version)"
            " WHERE name = ? AND current_stage != 'Deleted_Internal' ORDER BY version",
            name,
        )
        tags: dict[int, dict[str, str]] = {}
        versions = []
        for number, run_id, milliseconds, key, value in rows:
            if number not in tags:
                tags[number] = {}
                versions.append(Version(name, number, run_id, created_at(milliseconds), tags[number]))
            if key is not None:
                tags[number][key] = value
        return versions

    def aliases(self, name: str) -> dict[str, int]:
        return dict(self.tracker.home.query("SELECT alias, version FROM registered_model_aliases WHERE name = ?", name))

    def download(self, version: Version, artifact: str, folder: Path) -> Path | None:
        places = self.tracker.home.query(
            "SELECT artifact_uri FROM runs WHERE run_uuid = ? AND artifact_uri LIKE 'file:%'", version.run_id
        )
        if not places:
            return super().download(version, artifact, folder)
        source = local_path(places[0][0]) / artifact
        if not source.exists():
            return None
        copy = shutil.copytree if source.is_dir() else shutil.copyfile
        return Path(copy(source, folder / source.name))

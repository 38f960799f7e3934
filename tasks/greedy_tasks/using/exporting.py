"""Writing a registered version as an ONNX file."""

from pathlib import Path
from typing import Any

from greedy_core.errors import InputError
from greedy_core.export import need_the_extra
from greedy_core.readers.write import replacing
from greedy_infra.registry import Version
from greedy_infra.services import Services

from ..versions.registered import load_model


def export_version(services: Services, version: Version, output: Path, **options: float | None) -> dict[str, Any]:
    """Write the graph, and describe it. A failure leaves `output` as it was."""
    if output.suffix.lower() != ".onnx":
        raise InputError(f"{output.name}: the name must end in .onnx.")
    need_the_extra()
    from greedy_core.export.whole import export

    model = load_model(services, version)
    exported = export(model, version.uri, **options)
    with replacing(output) as file:
        file.write(exported.content)
    return {
        "model": version.uri,
        "output": str(output),
        "bytes": len(exported.content),
        "inputs": exported.inputs,
        "outputs": exported.outputs,
        "classes": list(model.target.choices) if model.target and model.predicts else [],
        "notes": exported.notes,
    }

"""What "held back" means, in a run's last state and in what the command prints. It imports nothing slow."""

from collections.abc import Mapping
from typing import Any


def is_held_back(promotion: Mapping[str, Any] | None, *, is_champion: bool) -> bool:
    """Say whether the gate refused a version, and no one has overruled it by making that version the champion."""
    return promotion is not None and not promotion["promoted"] and not is_champion

"""The base of every spec section and stored description."""

from pydantic import BaseModel, ConfigDict


class Config(BaseModel):
    """Frozen, with no unknown keys and no NaN or infinity."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

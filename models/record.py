"""The base of every value that crosses a process boundary."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Immutable, plain data that refuses unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", val_json_bytes="base64", ser_json_bytes="base64")

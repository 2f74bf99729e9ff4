"""What results and replies are made of."""

from pydantic import BaseModel, ConfigDict

from pennant.strategy.descriptions import describe_fields


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, json_schema_extra=describe_fields)

"""A trained agent and its file: safetensors with JSON in the header, so loading runs no code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, JsonValue
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from pennant.challengers.agent.design import TRADES, Design
from pennant.service.drafts import saving
from pennant.strategy.arrays import Floats
from pennant.strategy.errors import PennantError
from pennant.strategy.settings_model import SettingsModel


def write_arrays(path: Path, arrays: Mapping[str, Any], header: SettingsModel) -> None:
    with saving(path) as file:
        file.write(save(dict(arrays), {"pennant": header.model_dump_json()}))


def read_arrays(path: Path) -> tuple[dict[str, Any], str]:
    """With the header's JSON. A file of another kind is a ValueError."""
    try:
        with safe_open(path, "numpy") as file:
            names, header = file.keys(), (file.metadata() or {}).get("pennant", "")
            return {name: file.get_tensor(name) for name in names}, header
    except (SafetensorError, TypeError) as error:
        raise ValueError(error) from None


class Card(SettingsModel):
    format: Literal[1] = 1
    design: Design
    relies_on: dict[str, JsonValue]
    trained_until: str
    fingerprints: dict[str, list[float]] = Field(default={})


@dataclass(frozen=True)
class Policy:
    """The network's likeliest action, in NumPy: a backtest or the live service loads no torch."""

    card: Card
    layers: Sequence[tuple[Floats, Floats]]
    """Weights and biases, with tanh between the layers."""

    def act(self, observation: Floats) -> Any:
        if len(observation) != (inputs := self.layers[0][0].shape[1]):
            raise PennantError(
                f"it was trained on {inputs} inputs and its features now give {len(observation)}; "
                "restore them, or train it again"
            )
        values = observation
        for weights, biases in self.layers[:-1]:
            values = np.tanh(weights @ values + biases)
        weights, biases = self.layers[-1]
        values = weights @ values + biases
        if self.card.design.actions == "weights":
            return values.clip(-1, 1)
        return values.reshape(-1, TRADES).argmax(axis=1)

    def digest(self) -> str:
        numbers = b"".join(array.tobytes() for layer in self.layers for array in layer)
        return sha256(self.card.model_dump_json().encode() + numbers).hexdigest()

    def save(self, path: Path) -> None:
        arrays: dict[str, Floats] = {}
        for number, (weights, biases) in enumerate(self.layers):
            arrays |= {f"{number}.weight": weights, f"{number}.bias": biases}
        write_arrays(path, arrays, self.card)

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.is_file():
            raise PennantError(f"there is no file {path}; name one that `pennant train` saved")
        try:
            arrays, header = read_arrays(path)
            layers = [(arrays[f"{n}.weight"], arrays[f"{n}.bias"]) for n in range(len(arrays) // 2)]
            policy = cls(Card.model_validate_json(header), layers)
            action = policy.act(np.zeros(layers[0][0].shape[1], np.float32))
            finite = all(np.isfinite(array).all() for array in arrays.values())
            if finite and action.shape == (len(policy.card.design.symbols),):
                return policy
        except (ValueError, LookupError):
            pass
        raise PennantError(
            f"{path} is damaged, or is not an agent.safetensors that `pennant train` saved"
        )

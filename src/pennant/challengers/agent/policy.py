"""A trained agent and its file: safetensors with JSON in the header, so loading runs no code."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, JsonValue
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from pennant.challengers.agent.design import TRADES, Design
from pennant.service.drafts import saving
from pennant.strategy.arrays import Floats
from pennant.strategy.data.bars import PUBLIC_COLUMNS
from pennant.strategy.data.market import Market
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.models import columns_of
from pennant.strategy.plugins.indicators import Bars, as_table
from pennant.strategy.plugins.plugin import PluginError, blamed
from pennant.strategy.settings import Settings
from pennant.strategy.settings_model import SettingsModel

_ROWS = 500


def write_arrays(path: Path, arrays: Mapping[str, Any], header: SettingsModel) -> None:
    with saving(path) as file:
        file.write(save(dict(arrays), {"pennant": header.model_dump_json()}))


def read_arrays(path: Path) -> tuple[dict[str, Any], str]:
    """A file's arrays and its header's JSON. A file of another kind raises ValueError."""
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


class _MadeUp(Bars):
    def side_series(self, name: str) -> pd.DataFrame:
        return self.volume


def fingerprints(design: Design, settings: Settings, end: int) -> dict[str, list[float]]:
    """What each feature gives on made-up bars, as a weighted sum of each of its columns.

    An edit to a feature changes this. A digest of its code would also change with a comment or a
    reinstall. A feature that needs real bars has no fingerprint.
    """
    found: dict[str, list[float]] = {}
    # Uneven, since a shift or a smoothing hardly changes a plain sum.
    weights = np.random.RandomState(1).exponential(size=(_ROWS, len(design.symbols)))
    for name, feature in design.made_features(settings).items():
        bars = _made_up(design.symbols, settings, feature.bars_back(settings) + _ROWS, end)
        with suppress(PluginError), blamed(name):
            tables = (as_table(*one, bars) for one in columns_of(name, feature, bars).items())
            # Signs count, but cannot cancel into a sum that is all rounding.
            sizes = (np.abs(one) + one / 2 for one in (table[-_ROWS:] for table in tables))
            found[name] = [float(np.nansum(weights * one)) for one in sizes]
    return found


def edited(then: dict[str, list[float]], now: dict[str, list[float]]) -> list[str]:
    """The features whose fingerprints have changed."""
    return [
        name
        for name, sums in then.items()
        if name not in now
        or len(sums) != len(now[name])
        or not np.allclose(sums, now[name], 1e-7, 1e-12)
    ]


def _made_up(symbols: tuple[str, ...], settings: Settings, rows: int, end: int) -> Bars:
    bar, shape = settings.data.bar, (rows, len(symbols))
    # Unlike NumPy's newer generators, this one gives the same numbers in every version.
    random = np.random.RandomState(0)
    columns = {name: random.lognormal(3, 1, shape) for name in PUBLIC_COLUMNS}
    moves = random.standard_t(4, (3, *shape)) / 100
    close = 100 * np.exp(moves[0].cumsum(axis=0))
    opens = close / np.exp(moves[0])
    columns |= {
        "open": opens,
        "high": np.maximum(opens, close) * np.exp(np.abs(moves[1])),
        "low": np.minimum(opens, close) / np.exp(np.abs(moves[2])),
        "close": close,
    }
    market = Market(symbols, bar, end - rows * bar, columns, np.ones(shape, bool))
    return _MadeUp(market, settings, market.first, end)

"""The long backtests that the shipped strategies carry with them."""

import hashlib
from collections.abc import Mapping

from pennant.service.config.schema import Config
from pennant.service.schemas import BacktestRecord
from pennant.strategy.settings import PORTFOLIO

RECORDS: Mapping[str, BacktestRecord] = {}


def digest(config: Config, name: str) -> str:
    """Of all that a strategy's or the portfolio's backtest depends on, but for the data."""
    shares = config.capital if name == PORTFOLIO else {name: 1.0}
    parts = [(n, shares[n], config.settings_of(n).model_dump_json()) for n in sorted(shares)]
    return hashlib.sha256(f"{parts}{config.symbols}".encode()).hexdigest()[:16]


def record_of(config: Config, name: str) -> BacktestRecord | None:
    if (record := RECORDS.get(name)) is None:
        return None
    same = record.settings_digest == digest(config, name)
    return record.model_copy(update={"same_settings": same})

"""The long backtests that the shipped strategies carry with them."""

import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime

from pennant.service.config.schema import Config
from pennant.service.config.unread import has_plugins, made
from pennant.service.schemas import BacktestRecord
from pennant.strategy.settings import PORTFOLIO

# As `python -m benchmarks.strategies` prints them.
_MEASURED = {
    PORTFOLIO: (1.8136, 2.1349, 0.157, "e240622d3ea2d3ac"),
    "trend": (1.2455, 1.2447, 0.2208, "73015447f830f895"),
    "dip": (2.6728, 1.7581, 0.3225, "6976a6de630d2d85"),
}

RECORDS: Mapping[str, BacktestRecord] = {
    name: BacktestRecord(
        start=datetime(2018, 1, 1, tzinfo=UTC),
        end=datetime(2023, 12, 29, tzinfo=UTC),
        net_return=net_return,
        sharpe=sharpe,
        max_drawdown_from_lows=drawdown,
        settings_digest=settings,
    )
    for name, (net_return, sharpe, drawdown, settings) in _MEASURED.items()
}


def digest(config: Config, name: str) -> str:
    """Hash all that a strategy's or the portfolio's backtest depends on, but for the data."""
    shares = config.capital if name == PORTFOLIO else {name: 1.0}
    parts = [(n, shares[n], _digest_of(config, n)) for n in sorted(shares)]
    return hashlib.sha256(f"{parts}{config.symbols}".encode()).hexdigest()[:16]


def _digest_of(config: Config, name: str) -> str | None:
    """No record was made with a user's code, so none is loaded to find that out."""
    strategy = None if has_plugins(config.settings_of(name)) else made(config, name)
    return strategy.digest if strategy else None


def record_of(config: Config, name: str) -> BacktestRecord | None:
    """None for any other strategy, and for a portfolio that holds one."""
    members = config.capital if name == PORTFOLIO else ()
    if (record := RECORDS.get(name)) is None or not RECORDS.keys() >= {*members}:
        return None
    same = record.settings_digest == digest(config, name)
    return record.model_copy(update={"same_settings": same})

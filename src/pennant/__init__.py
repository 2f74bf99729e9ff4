"""Crypto trading signals that never flatter.

    import pennant

    data = pennant.open_store("pennant-data")
    run = pennant.backtest(data, "2025-05-01", "2025-06-01", settings={"costs.fee": 0.0005})
    run.verdict, run.equity, run.trades, run.fills

Names are imported when they are first used, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pennant.registration import register_environment

if TYPE_CHECKING:
    from pennant.backtesting import backtest, compare, lookahead
    from pennant.data import Data, from_frames, open_store, simulate
    from pennant.following import Client
    from pennant.run import Run
    from pennant.strategy.constraints import Constraint
    from pennant.strategy.data.side_series import SideSeries
    from pennant.strategy.errors import PennantError
    from pennant.strategy.exits import Exit
    from pennant.strategy.forecasting.features import Features
    from pennant.strategy.forecasting.forecaster import Forecaster
    from pennant.strategy.forecasting.training import FeatureCache
    from pennant.strategy.gates.gate import Gate
    from pennant.strategy.gates.record import ShadowTrade
    from pennant.strategy.plugins.checks import Check, check
    from pennant.strategy.plugins.indicators import Bars, Feature
    from pennant.strategy.plugins.plan import Bids, Plan
    from pennant.strategy.plugins.plugin import PluginError, Training
    from pennant.strategy.rules.rule import Rule
    from pennant.strategy.settings import Settings
    from pennant.strategy.settings_model import Duration
    from pennant.strategy.trading.lines import Lines
    from pennant.strategy.view import Holding, View

_HOMES = {
    "backtesting": ["backtest", "compare", "lookahead"],
    "data": ["Data", "from_frames", "open_store", "simulate"],
    "following": ["Client"],
    "run": ["Run"],
    "strategy.plugins.checks": ["Check", "check"],
    "strategy.constraints": ["Constraint"],
    "strategy.errors": ["PennantError"],
    "strategy.exits": ["Exit"],
    "strategy.forecasting.features": ["Features"],
    "strategy.forecasting.forecaster": ["Forecaster"],
    "strategy.forecasting.training": ["FeatureCache"],
    "strategy.gates.gate": ["Gate"],
    "strategy.gates.record": ["ShadowTrade"],
    "strategy.plugins.indicators": ["Bars", "Feature"],
    "strategy.plugins.plan": ["Bids", "Plan"],
    "strategy.plugins.plugin": ["PluginError", "Training"],
    "strategy.rules.rule": ["Rule"],
    "strategy.settings": ["Settings"],
    "strategy.settings_model": ["Duration"],
    "strategy.data.side_series": ["SideSeries"],
    "strategy.trading.lines": ["Lines"],
    "strategy.view": ["Holding", "View"],
}
__all__ = [
    "Bars",
    "Bids",
    "Check",
    "Client",
    "Constraint",
    "Data",
    "Duration",
    "Exit",
    "Feature",
    "FeatureCache",
    "Features",
    "Forecaster",
    "Gate",
    "Holding",
    "Lines",
    "PennantError",
    "Plan",
    "PluginError",
    "Rule",
    "Run",
    "Settings",
    "ShadowTrade",
    "SideSeries",
    "Training",
    "View",
    "backtest",
    "check",
    "compare",
    "from_frames",
    "lookahead",
    "open_store",
    "simulate",
]

register_environment()

if not TYPE_CHECKING:  # Or a type checker would let any misspelt name through.

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"pennant.{home}"), name)
        raise AttributeError(f"module 'pennant' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

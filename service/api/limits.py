"""How large a backtest the API accepts.

No single setting makes a job huge; their product does. So the limits are on estimates of the whole.
"""

import math

from pennant.service.config.server import ServerSettings
from pennant.strategy.engine import warm_up_start
from pennant.strategy.errors import PennantError
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, HOUR, SECOND, format_duration

MAX_BODY_BYTES = 64 * 1024

# Nanoseconds on one core. They are rough: enough to tell minutes from days.
_PER_CELL = 2  # One feature of one row, at one level of one tree.
_PER_BIN = 10  # One bin of one feature, at one node.
_PER_TREE = 200_000
_PER_REFIT = 5_000_000
_PER_ROW_GATHERED = 25
_PER_SPO_STEP = 20_000
_PER_BAR_OF_A_COIN = 20_000

_BYTES_PER_BAR_OF_A_COIN = 120
_POOLED_FEATURES = 40


def check_size(
    limits: ServerSettings, settings: Settings, coins: int, start: int, end: int
) -> None:
    elsewhere = "or run `pennant backtest`, which has no such limit"
    if end - start > limits.max_range:
        raise PennantError(
            f"the range spans {(end - start) / DAY:,.0f} days and the limit is "
            f"{format_duration(limits.max_range)} (server.max_range); shorten it, {elsewhere}"
        )
    parts = work(settings, coins, end - warm_up_start(settings, start))
    if (total := sum(parts.values())) > limits.max_work:
        shown = f"{total / HOUR:,.1f} hours" if total > HOUR else f"{total / SECOND:,.0f} seconds"
        raise PennantError(
            f"this backtest would need about {shown} of processor time and the limit is "
            f"{format_duration(limits.max_work)} (server.max_work); use a shorter range or fewer "
            f"symbols, {max(parts, key=lambda advice: parts[advice])}, {elsewhere}"
        )
    if (gigabytes := memory(settings, coins) / 1e9) > limits.max_memory_gb:
        raise PennantError(
            f"this backtest would need about {gigabytes:,.1f} GB of memory and the limit is "
            f"{limits.max_memory_gb:g} GB (server.max_memory_gb); use fewer symbols, a longer "
            f"data.bar, or a smaller model.window, model.lags or spo.batch, {elsewhere}"
        )


def work(settings: Settings, coins: int, span: int) -> dict[str, float]:
    """Processor nanoseconds to decide over `span`, by what would bring each part down."""
    model, spo, bar = settings.model, settings.spo, settings.data.bar
    refits, features = span / model.refit, _features(settings)

    def grow(trees: int, rows: float) -> float:
        nodes = min(
            2**model.depth, 1.3 * math.sqrt(rows / model.min_leaf)
        )  # Deep trees are sparse.
        cells = rows * model.depth * _PER_CELL + nodes * min(model.bins, rows) * _PER_BIN
        return 2 * trees * (_PER_TREE + features * cells)

    def sampled(window: int) -> float:
        return min(model.max_rows, coins * window / bar / _every(settings))

    fitting = 0.0
    if model.recipe == "paper":
        fitting = refits * coins * grow(model.trees, model.window / bar)
    elif model.recipe == "pooled":
        fitting = max(1, span / model.rebuild) * grow(model.trees, sampled(model.window))
        # A top-up first runs the base model over its rows.
        recent = sampled(model.top_up_window)
        fitting += refits * (grow(model.top_up_trees, recent) + 2 * recent * model.trees * 10)
    gathered = coins * (max(7 * DAY, 2 * model.min_history) + settings.portfolio.risk_window) / bar
    descent = spo.steps * (_PER_SPO_STEP + spo.batch * (_PER_ROW_GATHERED + features * _PER_CELL))
    descent += spo.window // bar * features * _PER_ROW_GATHERED
    return {
        "lower model.trees, model.depth, model.window or model.max_rows": fitting,
        "raise model.refit": refits * (_PER_REFIT + gathered * _PER_ROW_GATHERED),
        "lower spo.steps, spo.batch or spo.window": spo.enabled * refits * coins * descent,
        "raise data.bar": coins * span / bar * _PER_BAR_OF_A_COIN,
    }


def memory(settings: Settings, coins: int) -> float:
    """Bytes for a month of bars with the history before it, and the rows that a fit reads."""
    model, spo, bar = settings.model, settings.spo, settings.data.bar
    learnt = max(model.window, model.top_up_window)
    if model.recipe == "pooled":
        learnt += model.rebuild
    kept = max(learnt, settings.portfolio.risk_window, spo.window * spo.enabled, 7 * DAY)
    rows = (learnt / _every(settings) + spo.window * spo.enabled) / bar
    return (
        coins * (kept + 30 * DAY) / bar * _BYTES_PER_BAR_OF_A_COIN
        + coins * rows * _features(settings) * 12
        + spo.enabled * spo.steps * spo.batch * 8
    )


def _features(settings: Settings) -> int:
    model = settings.model
    return {"paper": 17 + 13 * model.lags, "pooled": _POOLED_FEATURES}.get(model.recipe, 1)


def _every(settings: Settings) -> int:
    model = settings.model
    if model.recipe != "pooled":
        return 1
    return max(1, min(model.sample_every, model.horizon // settings.data.bar // 3))

"""Whether a longer range changes anything earlier, through the coins that only it would load."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.lookahead.decisions import answers, changed, forecasts_for
from pennant.strategy.lookahead.probe import Leak, Probe, differs
from pennant.strategy.times import ceil, iso, months_of

_WINDOW_BARS, _CUTS_A_WINDOW = 200, 5


def range_leaks(probe: Probe, cuts: int) -> list[Leak]:
    """Run up to just before a coin first appears, both with the later coins and without them."""
    ends = list(_short_runs(probe))
    count = min(len(ends), -(-cuts // _CUTS_A_WINDOW))
    for index in sorted(probe.random.choice(len(ends), count, replace=False)) if ends else ():
        window, coins = ends[index]
        short = replace(probe, symbols=coins)
        story = (
            f"is {{0}} in a run that ends at {iso(window[-1])}, and {{1}} in a longer one; it "
            "knows of coins that are listed or chosen only later"
        )
        early, late = forecasts_for(short, window), forecasts_for(probe, window)
        leak = _forecast_changed(probe, early, late, story) or changed(
            answers(short, early, window[-1]), answers(probe, late, window[-1]), story
        )
        if leak:
            return [leak]
    return []


def _short_runs(probe: Probe) -> Iterator[tuple[range, tuple[str, ...]]]:
    """The closes just before each coin's arrival, with the coins that a run to there would have."""
    strategy, (start, end) = probe.strategy, probe.span
    bar, spans = strategy.settings.data.bar, probe.history.spans()
    members = probe.history.market(probe.symbols, bar, start, start + 1).members
    arrivals = {symbol: spans[symbol][0] + 1 for symbol in probe.symbols if spans[symbol][1]}
    if members is not None:
        months = months_of(strategy.universe_start(start), end)
        arrivals = {coin: month for month in reversed(months) for coin in members.get(month, ())}
    else:
        arrivals |= dict.fromkeys(strategy.rule.trained_coins(), 0)
    oldest = max(start, min(arrivals.values(), default=end))
    for time in sorted({ceil(time, bar) for time in arrivals.values() if time < end}):
        if window := range(ceil(oldest, bar), time, bar)[-_WINDOW_BARS:]:
            yield window, tuple(sorted(s for s in arrivals if arrivals[s] <= window[-1]))


def _forecast_changed(probe: Probe, short: Forecasts, long: Forecasts, story: str) -> Leak | None:
    columns = [long.symbols.index(symbol) for symbol in short.symbols]
    for name, values in short.by_name().items():
        others = long.by_name()[name][:, columns]
        for row, coin in np.argwhere(differs(values, others))[:1].tolist():
            model = probe.strategy.settings.model
            plugin = " or ".join(
                [f"the forecaster {model.recipe}", *(f"the feature {n}" for n in model.features)]
            )
            figures = (f"{one[row, coin]:.8g}" for one in (values, others))
            column = f"{name} of {short.symbols[coin]}"
            return Leak(plugin, column, int(short.times[row]), story.format(*figures))
    return None

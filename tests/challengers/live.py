"""A strategy of hourly bars, served live from the stand-in exchange and then backtested."""

from pennant.service.backtests.choice import Choice
from pennant.service.backtests.run import Workbench
from pennant.service.config.loading import ConfigSource
from pennant.strategy.times import HOUR, SECOND
from tests.service.live.harness import Running, wait_for
from tests.service.live.trio import assert_same_fills
from tests.standin import StandIn, ticks_of


def assert_live_equals_backtest(store, frames, name, assignments, start, end):
    ticks = {s.removeprefix("SIM."): ticks_of(frame, HOUR) for s, frame in frames.items()}
    with StandIn(ticks, now=start + SECOND) as exchange:
        lenient = "signals.max_lag=3d", "signals.valid_for=3d", f"symbols={','.join(ticks)}"
        settings = *assignments, *exchange.assignments(), *lenient
        with Running(store, settings, lead=name) as service:
            service.wait(lambda signals: signals.status == "ok")
            for close in range(start + HOUR, end + 1, HOUR):
                exchange.clock.set(close + SECOND)
                wait_for(lambda close=close: service.decided(name) == close)
            fills = service.journal.fills(name)
    config = ConfigSource(assignments=settings).load()
    bench = Workbench.of(store, config.compute)
    outcome = Choice.of(config, [name]).run(bench, config.symbols, start, end + SECOND)[name]
    assert_same_fills(fills, outcome.track, end, rel=1e-8)

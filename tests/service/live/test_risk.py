"""The scale, pauses and the loss limit of a live service, in a simulated market on virtual time."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pennant.service.backtests.choice import Choice
from pennant.service.backtests.run import Workbench
from pennant.service.backtests.streams import Failures
from pennant.service.cli import main
from pennant.service.config.loading import ConfigSource
from pennant.strategy.plugins.checks import yes_no
from pennant.strategy.times import MINUTE, SECOND, to_datetime
from tests.following.follower import Follower
from tests.service.live.midnight import MEMBERS, MIDNIGHT, SETTINGS, A, B, C, Night
from tests.service.live.trio import assert_same_fills

RULES = f'''
import pennant


class Holder(pennant.Rule):
    """At each of these minutes from midnight it wants those weights."""

    wants: dict[int, dict[str, float]]

    def decide(self, view):
        return self.wants.get((view.time - {MIDNIGHT}) // {MINUTE})


class Bidder(pennant.Rule):
    minutes: list[int]

    def decide(self, view):
        if (view.time - {MIDNIGHT}) // {MINUTE} in self.minutes:
            return pennant.Plan(bids=pennant.Bids({{"{C}": 90}}, {{"{C}": 0.8}}))
'''


def edit(**risk):
    plugins = "plugins: {holder: rules.py:Holder, bidder: rules.py:Bidder}"
    Path("rules.py").write_text(RULES)
    Path("config.yaml").write_text(f"{plugins}\nrisk: {risk}\n")


def scripted(wants, minutes):
    """Two strategies that decide every minute, with half of the capital each."""
    shared = "capital: 0.5, data.bar: 1min, universe: {top: 3, window: 3d, min_age: 5d}"
    return (
        "strategies.trend.enabled=false",
        "strategies.dip.enabled=false",
        f"strategies.holds={{{shared}, rule: {{entry: holder, options.wants: {wants}}}}}",
        f"strategies.bids={{{shared}, rule: {{entry: bidder, options.minutes: {minutes}}}}}",
        "strategies.bids.exit.kind=next_close",
    )


def assert_as_in_a_backtest(night, settings, end):
    config = ConfigSource(assignments=(*SETTINGS, *settings)).load()
    bench, span = Workbench.of(night.store, config.compute), (night.at(-180), night.at(end))
    run = Choice.of(config, ["portfolio"]).run(bench, config.symbols, *span)["portfolio"]
    last = span[1] - SECOND
    fills = [one for one in night._journal.fills("portfolio") if one.time < to_datetime(last)]
    assert_same_fills(fills, run.track, last, rel=1e-9)
    return run.result


async def resume(night, *names):
    """Run the command on a thread, while virtual time goes by."""
    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(main, ["resume", *names, "--data", str(night.store.root)])
        while not (done.done() or night.journal_path.with_suffix(".resume").exists()):
            time.sleep(0.01)
        await night.until(night.now + 2)
        assert done.result() == 0


def told(night, after):
    return [(e.action, e.reason) for e, seen_at in night.seen.values() if seen_at > after]


def test_at_another_scale_and_through_a_pause_it_trades_as_a_backtest_does(store, monkeypatch):
    wants = {-2: {A: 0.6}, -1: {A: 0.2, B: 0.6}, 1: {A: 0.4, B: 0.4}, 2: {B: 0.1}}
    settings, night = scripted(wants, [-2, -1, 1, 2]), Night(store, -150, 70, until=200, every=3)
    edit(scale=3)

    async def script():
        night.serve(*settings)
        await night.until(-100)
        reply = night.portfolio
        # They want 0.9 and 1.2 of the equity.
        assert reply.target_weights == pytest.approx({A: 0.9 / 2.1}, rel=0.01)
        assert [one.weight for one in reply.orders] == pytest.approx([1.2 / 2.1], rel=0.01)
        assert "Cash binds, so all sizes are cut to 48%" in reply.risk.cut in reply.message
        assert reply.risk.crash_loss_money == pytest.approx(5000, rel=0.01)
        for name in ("portfolio", "holds"):
            warnings = " ".join(night.snapshots.signals(name).warnings)
            assert ("scale of 3 sizes the portfolio" in warnings) == (name == "holds")
        edit(scale=3, trading="paused")
        reply = await night.wait(lambda reply: not reply.orders, within=3)
        assert reply.status == "ok" and all("paused" in one.needs for one in reply.strategies)
        for name in ("portfolio", "holds", "bids"):
            signals = night.snapshots.signals(name)
            assert (signals.trading, signals.orders, signals.to_trade) == ("paused", [], [])
        await night.until(20)
        assert told(night, -100) == [("withdraw", "paused"), ("resize", "rule")]
        edit(scale=3, trading="on")
        await night.until(190, step=5)
        assert not any(one.needs for one in night.portfolio.strategies)

    night.play(script)
    paused = [yes_no("trading", False, "Paused", "trading")]
    during = range(night.at(-100), night.at(20))
    monkeypatch.setattr(Failures, "__len__", lambda _: 1)  # With no failure, none is asked for.
    monkeypatch.setattr(Failures, "vetoes", lambda _, name, close: paused * (close in during))
    assert assert_as_in_a_backtest(night, settings, 180).risk.cut_by == "cash"
    assert ("fill", "bid") in told(night, 20)
    alerts = "\n".join(text for _, text in night.alerts)
    assert alerts.count("Trading is paused") == alerts.count("Trading is on again") == 1


def test_the_loss_limit_holds_through_a_kill_as_in_a_backtest_until_it_is_resumed(
    store, capsys, caplog
):
    wants = {-2: {A: 0.6}, 0: {A: 0.6, B: 0.4}, 1: {A: 0.3, B: 0.4}, 3: {A: 0.3, B: 0.4}}
    settings, night = scripted(wants, [-1, 0, 1, 2, 3]), Night(store, -150, -110, until=280)
    edit(max_drawdown=0.05)

    async def script():
        night.serve(*settings)
        await night.until(-62)
        assert not night.portfolio.risk.loss_limit.engaged  # The fall is in, but not yet the close.
        await night.until(-50)
        await night.stop(killed=True)
        night.serve(*settings)
        await night.until(185, step=5)
        reply = night.portfolio
        assert reply.risk.loss_limit.engaged and not reply.orders
        assert reply.risk.loss_limit.drawdown == pytest.approx(0.075, abs=0.002)
        assert all("pennant resume" in one.needs for one in reply.strategies)
        assert night.snapshots.signals("portfolio").trading == "paused"
        assert "does not stop one strategy's" in " ".join(night.snapshots.signals("holds").warnings)
        assert told(night, -100) == [("resize", "rule")]
        assert caplog.text.count("the portfolio opens nothing for holds") == 1
        await resume(night, "trend")
        assert "loss limit is still engaged" in capsys.readouterr().out
        await resume(night)
        await night.stop(killed=True)
        night.serve(*settings)
        reply = await night.wait(lambda reply: reply.status == "ok")
        assert not reply.risk.loss_limit.engaged and reply.risk.loss_limit.drawdown < 0.001
        assert reply.live.drawdown > 0.07

    night.play(script)
    assert "The loss limit is released" in capsys.readouterr().out
    assert assert_as_in_a_backtest(night, settings, 180).risk.stopped_at == to_datetime(
        night.at(-60)
    )
    assert sum("has reached its loss limit" in text for _, text in night.alerts) == 1


def test_a_brake_is_released_by_the_same_command_and_its_strategy_catches_up(store, capsys):
    night = Night(store, -500, -470, until=-250)
    Path("config.yaml").write_text("strategies.dip.brake.max_drawdown: 0.01\n")

    async def script():
        night.serve()
        await night.invested()
        await night.wait(lambda reply: reply.strategies[1].brake.engaged, within=130)
        await resume(night)
        trend, dip = night.portfolio.strategies
        assert not dip.brake.engaged and dip.brake.drawdown < 0.001 and not dip.needs
        assert trend.brake.drawdown > 0.01  # It was not engaged, so it keeps its peak.
        await resume(night)

    night.play(script)
    first, second = capsys.readouterr().out.splitlines()
    assert first.startswith("The brake of dip is released") and "nothing has changed" in second


def test_a_follower_is_resized_paused_closed_and_brought_back(store):
    night, follower = Night(store, -595, None, until=-300), Follower(10_000, USDT=10_000)
    follower.spot.prices = {}

    def follow():
        """One round. Gives the share of its budget that is in coins, and its resting bids."""
        reply = night.portfolio
        for coin in MEMBERS:
            follower.move(coin, round(reply.coins[coin].price, 2))
            follower.spot.total.setdefault(coin[:-4], 0)
        follower.now, follower.service.portfolio = reply.as_of, lambda _: reply
        follower.settle()
        return sum(map(follower.held, MEMBERS)) / 100, len(follower.spot.open)

    async def change(text, seconds):
        Path("config.yaml").write_text(text)
        await night.until(night.now + seconds, step=max(0.5, seconds / 14))
        return follow()

    async def script():
        night.serve()
        before = await night.invested()
        held, bids = follow()
        assert held > 0.1 and bids == 3 and before.risk.cut is None
        del night.replies[:-1]
        assert await change("risk.scale: 0.5", 70) == (pytest.approx(held / 2, rel=0.05), 3)
        assert night.portfolio.live.since == before.live.since
        assert night.portfolio.strategies[0].brake.max_drawdown == pytest.approx(1 - 0.65**0.5)
        assert await change("risk.trading: paused", 3) == (pytest.approx(held / 2, rel=0.05), 0)
        assert await change("risk.trading: flat", 3) == (pytest.approx(0, abs=1e-3), 0)
        for name in night.snapshots.names():
            signals = night.snapshots.signals(name)
            assert (signals.trading, signals.positions, signals.orders) == ("flat", [], [])
        assert told(night, night.now - 3) == [("sell", "flat")] * 3
        assert await change("risk.trading: on", 140) == (pytest.approx(held, rel=0.05), 3)
        assert {reply.status for reply in night.replies} == {"ok"}
        assert (await change("strategies.trend.capital: 0", 5))[0] == pytest.approx(0, abs=1e-3)
        assert night.snapshots.signals("trend").target_weights
        await change("strategies.dip.capital: 0", 5)
        assert not night.portfolio.orders

    night.play(script)


@pytest.mark.parametrize(("trading", "lost"), [("paused", False), ("paused", True), ("flat", True)])
def test_a_start_while_trading_is_stopped_is_ok_and_tells_a_follower_what_to_keep(
    store, trading, lost
):
    night = Night(store, -595, None, until=-400)

    async def script():
        if not lost:
            night.serve()
            await night.invested()
            Path("config.yaml").write_text("risk.trading: paused")
            await night.until(-535)
            await night.stop(killed=True)
        night.serve(f"risk.trading={trading}", "strategies.dip.rule.options.min_depth=0.12")
        await night.until(night.now + 8)
        reply = night.portfolio
        assert (reply.status, reply.orders, bool(reply.positions)) == ("ok", [], not lost)
        assert reply.decided == (trading == "flat" or not lost)
        assert night.snapshots.health().healthy

    night.play(script)

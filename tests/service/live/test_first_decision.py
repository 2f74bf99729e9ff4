"""No strategy reads as "hold nothing" before it has decided."""

from datetime import UTC, datetime

import pytest

import pennant
from pennant.following import Balance, Market, Report
from tests.service.live.midnight import MEMBERS, Night, slow_to_warm_up


class Follower(pennant.Client):
    """It polls the replies, and its buys and sells fill at once. It rests no bids."""

    def __init__(self, night):
        super().__init__("http://127.0.0.1:9", budget=10_000, ledger=":memory:", token="")
        self.night, self.traded, self.reports = night, [], {}
        self.held = dict.fromkeys([coin.removesuffix("USDT") for coin in MEMBERS], 0)
        self.held["USDT"] = 10_000

    def portfolio(self):
        return self.night.portfolio.model_copy(update={"as_of": datetime.now(UTC), "orders": []})

    def follow(self, _):
        steps = {"amount_step": "0.001", "price_step": "0.01"}
        markets = {coin: Market(base=coin[:-4], price=100, **steps) for coin in MEMBERS}
        balances = {name: Balance(free=units, total=units) for name, units in self.held.items()}
        reports = [self.reports[order.id] for order in self.pending]
        for order in self.steps(reports, balances, markets).place:
            units = order.amount if order.side == "buy" else -order.amount
            self.held[order.symbol[:-4]] += units
            self.held["USDT"] -= 100 * units
            filled = {"filled": order.amount, "cost": 100 * order.amount}
            self.reports[order.id] = Report(id=order.id, state="ended", **filled)
            self.traded.append((order.side, order.symbol))


def watch_trend(night):
    """Fail if either reply is ok, or says to stay in cash, while it lacks trend's coins."""

    def check(portfolio):
        for reply in (
            portfolio,
            night.snapshots.signals("trend"),
            night.snapshots.signals("portfolio"),
        ):
            if not reply.target_weights:
                assert reply.status != "ok"
                assert "cash" not in reply.message

    night.watchers.append(check)


@pytest.mark.parametrize("delay", [0, 40], ids=["together", "dip first"])
def test_a_follower_sells_nothing_through_a_restart_with_no_journal(store, monkeypatch, delay):
    night = Night(store, start=-580, fall=None)

    async def script():
        night.serve()
        before = await night.invested()
        with Follower(night) as follower:
            night.watchers.append(follower.follow)
            await night.until(night.now + 3)
            assert sorted(follower.traded) == [("buy", coin) for coin in MEMBERS]
            await night.stop()
            night.lose_journal()
            night.replies.clear()
            slow_to_warm_up(monkeypatch, "trend", delay)
            watch_trend(night)
            night.serve()
            first = await night.wait(lambda reply: reply.status == "ok", step=0.05)
            await night.until(night.now + 70)
        assert len(follower.traded) == 3
        assert first.target_weights == night.portfolio.target_weights == before.target_weights
        assert all(reply.decided == bool(reply.target_weights) for reply in night.replies)
        assert any(reply.orders and not reply.decided for reply in night.replies) == bool(delay)

    night.play(script)


@pytest.mark.parametrize(
    "before",
    [
        ["strategies.trend.enabled=false"],
        ["strategies.trend.capital=0"],
        ["strategies.trend.rule.options.lookbacks=[40]"],
    ],
    ids=["newly enabled", "newly given capital", "changed setting"],
)
def test_an_edit_is_decided_on_before_the_portfolio_is_ok(store, before):
    night = Night(store, start=-580, fall=None)

    async def script():
        night.serve(*before)
        reply = await night.wait(lambda reply: reply.status == "ok")
        assert reply.decided and not reply.target_weights
        await night.stop()
        watch_trend(night)
        night.serve()
        await night.wait(lambda reply: len(reply.target_weights) == 3, within=70, step=0.05)

    night.play(script)

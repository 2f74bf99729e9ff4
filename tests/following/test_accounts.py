"""What `pennant follow` checks at its start, its dry run, and what it shows of an account."""

import csv
import io
import re
import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from pennant import PennantError
from pennant.follower.status import Status
from pennant.following.ledger_file import LedgerFile
from pennant.service.cli import main
from pennant.service.schemas import FillView
from tests.following.binance import Binance
from tests.following.follower import START, A, B
from tests.following.replies import HOUR, MINUTE, bid, filled, position
from tests.following.world import on

END = START + 5 * MINUTE
DUST = 0.0011


def beside(world, *words):
    return main(["follow", "--exchange", world.venue.name, *words])


def status_of(world, ending=""):
    with closing(LedgerFile(f"pennant-data/follower/{world.venue.name}{ending}.sqlite")) as file:
        return file.read("status", Status)


def exported(world, capsys, *words):
    capsys.readouterr()
    assert beside(world, *words, "--export") == 0
    return list(csv.DictReader(io.StringIO(capsys.readouterr().out)))


@on()
@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        ({"may_withdraw": True}, "may withdraw"),
        ({"may_trade": False}, "needs permission"),
        ({"key": "another"}, "EXCHANGE_KEY"),
        ({"secret": "short"}, "EXCHANGE_SECRET"),
    ],
)
async def test_a_key_that_is_wrong_or_may_withdraw_is_refused(world, trouble, words):
    world.service.positions = [position(A, 0.3, START)]
    vars(world.venue).update(trouble)
    for _ in range(2):  # As under a supervisor.
        with pytest.raises(PennantError, match=words):
            await world.start()
    assert not world.spot.orders and world.told(words) == 1


@on(Binance)
async def test_an_exchange_that_does_not_tell_of_withdrawals_is_followed_with_a_warning(
    world, caplog
):
    world.venue.is_testnet, world.service.positions = True, [position(A, 0.3, START)]
    await world.start()
    assert world.spot.orders and "does not say whether" in caplog.text


@on()
async def test_another_accounts_ledger_cannot_sell_the_users_coins(world):
    world.service.positions = [position(A, 0.3, START)]
    await world.start("--ledger", "one")
    with pytest.raises(PennantError, match="no other follower"):
        first, stop = world.task, world._stop
        await world.start("--ledger", "one", trade=False)
    world.task, world._stop = first, stop
    await world.stop()
    world.venue.uid, world.service.positions = 1, []
    for trade in (True, False):
        with pytest.raises(PennantError, match="a ledger of its own"):
            await world.start("--ledger", "one", trade=trade)
    assert world.held(A) > 2.9


@on()
@pytest.mark.parametrize(("fee", "warnings"), [("0.001", 0), ("0.004", 1)])
async def test_the_real_fee_is_kept_back_and_told_if_the_backtests_assume_less(
    world, fee, warnings
):
    world.spot.fee, world.service.positions = Decimal(fee), [position(A, 1, START)]
    world.spot.fee_in_cash = True
    await world.start("--fee", "0")
    assert world.told("The fee here is 0.4%, and costs.fee is 0.1%") == warnings
    assert 4000 <= world.spot.total["USDT"] < 4015


@on(AAA=7, BBB=2)
@pytest.mark.parametrize("word", ["estimate", "none"])
async def test_with_a_lost_ledger_nothing_is_bought_until_the_user_says_what_is_its(world, word):
    world.spot.place("mine", A, "BUY", "MARKET", Decimal(1))
    own, service = world.spot.total["AAA"], world.service
    service.positions, service.orders = [position(A, 0.3, START)], [bid(B, 90, 0.1, START + HOUR)]
    await world.start("--ledger", "lost")
    await world.kill()
    await world.wait(60)
    await world.start(seconds=120)
    assert len(world.placed()) == 2 and not world.spot.open
    assert world.told("a lost ledger") == 1 and world.told("--owns AAA=")
    assert beside(world, "--owns", word) == 0
    await world.wait(30)
    assert world.held(A) - float(own) == pytest.approx(3 if word == "estimate" else 6, abs=0.01)
    assert float(world.spot.open[0].amount) == pytest.approx(1.11, abs=0.002)
    service.positions = []
    await world.wait(20)
    assert world.held(A) - float(own) == pytest.approx(0 if word == "estimate" else 3, abs=0.005)
    assert world.spot.total["AAA"] >= own


@on(coins=("AAA", "BBB", "CCC"), AAA=70, CCC=5)
async def test_a_ledger_from_an_old_backup_neither_sells_the_users_coins_nor_buys_again(world):
    service = world.service
    service.positions = [position(A, 0.3, START)]
    await world.start("--ledger", "ledger")
    shutil.copy("ledger", "backup")
    service.positions = [position(B, 0.3, START, id=2)]
    await world.wait(60)
    await world.stop()
    await world.wait(60)
    await world.start("--ledger", "backup", seconds=120)
    assert len(world.placed()) == 3 and world.told("a lost ledger") == 2
    assert beside(world, "--ledger", "backup", "--owns", "estimate") == 0
    await world.wait(30)
    assert len(world.placed()) == 3
    service.positions = []
    await world.wait(30)
    assert 70 <= world.held(A) < 70 + DUST and world.held(B) < DUST


@on(AAA=70)
async def test_the_users_own_trade_while_it_is_stopped_does_not_put_the_ledger_in_doubt(world):
    world.service.positions = [position(A, 0.3, START)]
    await world.start()
    await world.stop()
    world.spot.place("mine", A, "SELL", "MARKET", Decimal(3))
    await world.wait(60)
    world.service.positions = []
    await world.start()
    assert 67 <= world.held(A) < 67 + DUST


@on(Binance)
async def test_a_senseless_reply_at_the_start_is_an_error_and_an_alert(world):
    world.venue._account = lambda query: {}
    with pytest.raises(PennantError):
        await world.start()
    assert world.told("could not start")


@on()
async def test_a_halted_coin_counts_in_the_status_as_it_does_in_the_signal(world, capsys):
    world.spot.fee, world.service.positions = Decimal(0), [position(A, 0.3, START)]
    await world.start()
    world.spot.halted, world.service.halted = {A}, [A]
    world.service.live = world.service.live | {"net_return": -0.3 * 0.05}
    await world.wait(70)
    assert status_of(world).record.gap == pytest.approx(0, abs=1e-9)
    assert beside(world, "--status") == 0
    assert "285.00 USDT of the equity is halted" in capsys.readouterr().out


@on(Binance)
async def test_the_daily_line_waits_until_midnights_bids_have_been_renewed(world):
    await world.wait(10 * 3600 - 30)
    await world.start(seconds=60)
    assert not world.told("Daily summary")
    await world.idle(600)
    assert world.told("Daily summary") == 1


@on(AAA=7)
async def test_past_orders_that_left_nothing_behind_need_no_answer(world):
    world.service.positions = [position(A, 0.3, START)]
    await world.start("--ledger", "lost")
    world.service.positions = []
    await world.wait(60)
    await world.kill()
    await world.wait(30)
    world.service.positions = [position(B, 0.3, START, id=2)]
    await world.start(seconds=40)
    assert world.held(B) > 2.9 and not world.alerts


@on(Binance, AAA=7)
async def test_a_ledger_of_0_2_0_carries_on(world):
    with closing(sqlite3.connect("old")) as file:
        file.executescript((Path(__file__).parent / "ledger_of_0.2.0.sql").read_text())
    spot = world.spot
    spot.place("pennant0", A, "BUY", "IOC", Decimal(3), Decimal("100.5"))
    spot.fill(
        spot.place("pennantb2cdb779105", B, "BUY", "LIMIT_MAKER", Decimal("1.11"), Decimal(90)), 0.5
    )
    world.service.positions = [position(A, 0.3, START)]
    world.service.orders = [bid(B, 90, 0.1, START + 3 * MINUTE)]
    await world.start("--ledger", "old")
    assert [o.type for o in spot.orders[2:]] == ["LIMIT_MAKER"] and spot.open[0].amount < 0.57
    world.service.positions = []
    await world.wait(200)
    assert 7 <= world.held(A) < 7 + DUST and world.held(B) < DUST and not world.alerts


@on()
@pytest.mark.parametrize(("low", "fills"), [(89.9, False), (89.8, True)])
async def test_a_paper_bid_fills_on_a_wick_between_rounds_and_outlasts_a_kill(
    world, capsys, low, fills
):
    world.service.orders = [bid(B, 90, 0.1, END)]
    await world.start("--fee", "0.001", trade=False, seconds=70)
    await world.kill()
    world.spot.trade_at(B, low)
    world.spot.trade_at(B, 99)
    await world.start("--fee", "0.001", trade=False, seconds=300)
    rows = [(row["side"], row["amount"], row["price"]) for row in exported(world, capsys)]
    assert rows == [("buy", "1.11", "90"), ("sell", "1.11", "98.9802")] * fills
    profit = 1.11 * (98.9802 * 0.999 - 90 * 1.001) * fills
    assert status_of(world, "-dry-run").record.profit == pytest.approx(profit)
    assert not world.venue.signed and not world.spot.orders


@on()
async def test_a_wick_from_before_a_paper_bid_does_not_fill_it(world, capsys):
    world.spot.trade_at(B, 80)
    world.spot.trade_at(B, 100)
    world.service.orders = [bid(B, 90, 0.1, END)]
    await world.start(trade=False, seconds=330)
    assert exported(world, capsys) == []


@on()
async def test_a_redenomination_is_no_gain_on_paper(world):
    world.service.positions = [position(A, 0.3, START)]
    await world.start(trade=False)
    world.move(A, 1003)
    await world.wait(700)
    status = status_of(world, "-dry-run")
    assert status.record.equity == pytest.approx(1000, abs=2)
    (row,) = status.rows
    assert (float(row.amount), row.worth) == pytest.approx((0.3, 301), rel=0.01)


@on()
async def test_the_status_splits_the_gap_into_slippage_missed_fills_and_fees(world, capsys):
    """The signal buys A at 99 for 0.05%, and makes 1% on a bid that the account's never gets."""
    service, order = world.service, bid(B, 90, 0.1, END)
    world.spot.fee_in_cash = True
    service.orders = [order]
    await world.start()
    bought = {"symbol": A, "side": "buy", "price": 99, "units": 0.003, "fee": 0.003 * 99 * 0.0005}
    service.fills = [FillView(time=world.now, strategy="trend", **bought)]
    service.orders, service.positions = [], [position(A, 0.3, START), filled(order)]
    service.live = service.live | {"net_return": 0.003 * (100 - 99) - bought["fee"] + 0.01}
    await world.idle(270)
    record = status_of(world).record
    assert record.growth - 1 == pytest.approx(-0.0003)
    assert record.slippage == pytest.approx(-0.003, abs=1e-5)
    assert record.extra_fees == pytest.approx(-0.0003 + bought["fee"], abs=1e-6)
    assert record.missed == pytest.approx(-0.01, abs=1e-5)
    assert beside(world, "--status") == 0
    shown = capsys.readouterr().out
    assert "Running, and not in step" in shown and "Profit -0.30 USDT, after 0.30 USDT" in shown
    assert "slippage -0.30%, missed fills -1.00% and fees -0.02%" in shown
    assert re.search(r"AAA +3 +300.00 +30.0% +29.6% +\+0.4%", shown)
    assert re.search(r"BBB +0 +0.00 +0.0% +11.0% +-11.0%", shown)


@on()
async def test_a_new_budget_is_no_gain_and_the_status_fails_once_the_follower_is_dead(
    world, capsys
):
    world.service.positions = [position(A, 0.3, START)]
    await world.start()
    await world.stop()
    assert beside(world, "--status") == 1 and "Stopped at" in capsys.readouterr().out
    await world.start(budget=3000, seconds=40)
    assert beside(world, "--status") == 0 and "and in step" in capsys.readouterr().out
    assert status_of(world).record.growth == pytest.approx(1, abs=0.001)
    await world.kill()
    await world.wait(130)
    assert beside(world, "--status") == 1 and "NOT RUNNING" in capsys.readouterr().out


@on(coins=("AAA", "BBB", "BNB"), BNB=1)
async def test_the_export_adds_up_to_what_the_account_gained(world, capsys):
    spot, before = world.spot, dict(world.spot.total)
    spot.fee_coin = "BNB" if world.venue.name == "binance" else None
    world.service.positions, world.service.orders = (
        [position(A, 0.3, START)],
        [bid(B, 90, 0.1, END)],
    )
    await world.start()
    await world.kill()
    spot.fill(spot.open[0])
    filled_at = world.now
    await world.wait(600)
    await world.start(seconds=30)
    gained = dict.fromkeys(spot.total, Decimal(0))
    for row in (rows := exported(world, capsys)):
        sign = 1 if row["side"] == "buy" else -1
        gained[row["symbol"][:3]] += sign * Decimal(row["amount"])
        gained[row["currency"]] -= sign * Decimal(row["cost"])
        gained[row["fee_currency"]] -= Decimal(row["fee"])
    assert gained == {coin: total - before.get(coin, 0) for coin, total in spot.total.items()}
    assert [row["side"] for row in rows] == ["buy", "buy", "sell"]
    assert rows[1]["time"] == f"{filled_at:%Y-%m-%dT%H:%M:%S}Z"
    worth = gained["USDT"] + 100 * (gained["AAA"] + gained["BBB"] + gained["BNB"])
    assert status_of(world).record.profit == pytest.approx(float(worth))
    assert beside(world, "--export", "fills.csv") == 0 and len(Path("fills.csv").read_text()) > 200


@on()
async def test_a_line_is_sent_each_day_and_a_stop_is_told(world):
    world.service.positions = [position(A, 0.3, START)]
    await world.start("--every", "3000", seconds=timedelta(hours=35).total_seconds())
    await world.stop()
    assert world.told("Daily summary") == 2 and world.told("It holds") == 2
    assert world.told("Stopped, with no bid resting") == 1

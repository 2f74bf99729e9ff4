"""examples/ccxt_follower.py, through ccxt, against Binance's signed routes on loopback."""

import runpy
import subprocess
import sys
import time
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest

import pennant
from tests.following.binance import KEY, SECRET, Binance
from tests.following.follower import A, B
from tests.following.replies import HOUR, Service, bid, position
from tests.following.spot import Spot

pytest.importorskip("ccxt")
SCRIPT = Path(__file__).resolve().parents[2] / "examples" / "ccxt_follower.py"
example = SimpleNamespace(**runpy.run_path(str(SCRIPT)))


@pytest.fixture
def world(monkeypatch):
    monkeypatch.setenv("EXCHANGE_KEY", KEY)
    monkeypatch.setenv("EXCHANGE_SECRET", SECRET)
    spot, now = Spot({A: 100, B: 100}, USDT=5000, AAA=7), datetime.now(UTC)
    with Service() as service, Binance(spot) as binance:
        service.positions, service.orders = [position(A, 0.3, now)], [bid(B, 90, 0.1, now + HOUR)]
        words = "--budget", "1000", "--pennant", service.url, "--exchange-url", binance.api
        yield SimpleNamespace(spot=spot, service=service, binance=binance, words=words)


def rounds(world, count):
    """A start, so many rounds and a stop. Gives what was placed."""
    exchange = example.connect("binance", world.binance.api, trade=True)
    exchange.enableRateLimit, account = False, example.RealAccount(exchange, "USDT")
    terms = {"budget": 1000, "ledger": "ledger", "account": account.name()}
    with pennant.Client(world.service.url, **terms) as client:
        return [str(o) for _ in range(count) for o in example.one_round(client, account).place]


def start(world, *words):
    argv = [sys.executable, SCRIPT, *world.words, "--every", "0.05", *words]
    return subprocess.Popen(argv, stderr=subprocess.PIPE, text=True)


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def test_a_kill_and_a_partial_fill_lead_to_no_second_buy_and_a_stop_withdraws_the_bids(world):
    spot, trade = world.spot, ("--trade", "--ledger", "ledger")
    with start(world, *trade) as first:
        try:
            wait_for(lambda: spot.open)
        finally:
            first.kill()
    spot.fill(spot.open[0], 0.5)
    world.service.positions = []
    with start(world, *trade) as second:
        try:
            wait_for(lambda: len(spot.orders) == 3)
        finally:
            second.terminate()
        assert "cancel bid 1.11 BBBUSDT at 90" in second.stderr.read()
    assert second.returncode == 0 and not spot.open
    assert [(o.side, o.type) for o in spot.orders] == [
        ("BUY", "IOC"),
        ("BUY", "LIMIT_MAKER"),
        ("SELL", "MARKET"),
    ]
    assert spot.total["AAA"] == 7

    assert rounds(world, 2) == ["bid 0.555 BBBUSDT at 90"]
    due = world.service.orders[0].model_copy(update={"sell_by": datetime.now(UTC)})
    world.service.orders = [due]
    assert rounds(world, 3) == ["sell 0.554 BBBUSDT at market"]
    assert not spot.open and spot.total["BBB"] < Decimal("0.001")


def test_a_stop_lets_the_orders_in_hand_go_out_and_then_withdraws_the_bids(world, monkeypatch):
    place = world.spot.place

    def interrupted(*terms):
        follower.terminate()
        return place(*terms)

    monkeypatch.setattr(world.spot, "place", interrupted)
    with start(world, "--trade", "--ledger", "ledger") as follower:
        assert follower.wait(180) == 0
    assert [order.status for order in world.spot.orders] == ["FILLED", "CANCELED"]


def test_a_fill_just_before_a_cancellation_is_found_although_the_order_is_renamed(world):
    world.service.positions, due = [], {"sell_by": datetime.now(UTC)}
    assert rounds(world, 1) == ["bid 1.11 BBBUSDT at 90"]
    world.spot.fill(world.spot.open[0], 0.5)
    exchange = example.connect("binance", world.binance.api, trade=True)
    account = example.RealAccount(exchange, "USDT")
    terms = {"budget": 1000, "ledger": "ledger", "account": account.name()}
    with pennant.Client(world.service.url, **terms) as client:
        cancel, exchange.enableRateLimit = account.cancel, False
        account.cancel = lambda order: (world.spot.fill(world.spot.open[0], 0.5), cancel(order))
        example.withdraw_bids(client, account)
    world.service.orders = [world.service.orders[0].model_copy(update=due)]
    assert rounds(world, 2) == ["sell 0.831 BBBUSDT at market"]


def test_a_bid_that_is_cancelled_by_hand_after_a_crash_still_has_its_fill_sold(world):
    world.service.positions = []
    rounds(world, 1)
    world.spot.fill(order := world.spot.open[0], 0.5)
    world.spot.cancel(order.id).id = "renamed"
    world.service.orders[0] = bid(B, 90, 0.1, world.service.orders[0].valid_until, stop_price=80)
    world.spot.prices[B] = Decimal(79)
    assert rounds(world, 1) == ["sell 0.554 BBBUSDT at market"]


def test_a_bid_that_was_archived_in_a_long_gap_does_not_block_the_next(world, monkeypatch):
    monkeypatch.setattr("pennant.following.ledger.IN_FLIGHT", 0 * HOUR)
    world.service.positions = []
    rounds(world, 2)
    world.spot.cancel(world.spot.open[0].id)
    world.binance.months_later = True
    assert rounds(world, 1) == ["bid 1.11 BBBUSDT at 90"]


@pytest.mark.parametrize(
    "amounts", [["1"] * 1001, ["600000.1", "700000.2"]], ids=["two pages", "a float's error"]
)
def test_an_order_ends_whatever_trades_filled_it(world, amounts):
    spot, amounts = world.spot, list(map(Decimal, amounts))
    spot.total["USDT"] = 10**9
    order = spot.place("pennant1", B, "BUY", "LIMIT", sum(amounts), Decimal(1))
    order.trades, order.status = (
        [(one, order.price, one / 1000, "BBB") for one in amounts],
        "FILLED",
    )
    account = example.RealAccount(example.connect("binance", world.binance.api, True), "USDT")
    account.exchange.enableRateLimit = False
    (report,) = account.reports([SimpleNamespace(id=order.id, symbol=B, exchange_id=None)])
    assert (report.state, report.filled) == ("ended", order.amount)
    assert report.fees == {"BBB": order.amount / 1000}


def test_the_testnets_ledger_cannot_sell_the_users_real_coins(world, monkeypatch):
    rounds(world, 2)
    world.binance.uid, world.service.positions = 1, []
    monkeypatch.setattr(example.signal, "signal", lambda *_: None)
    monkeypatch.setitem(example.main.__globals__, "follow", lambda *_: None)
    with pytest.raises(SystemExit, match="a ledger of its own"):
        example.main([*world.words, "--trade", "--ledger", "ledger"])
    assert world.spot.open


def test_an_order_that_timed_out_but_arrived_is_not_made_again(world):
    world.service.orders, world.binance.unanswered = [], 1
    with pytest.raises(example.ccxt.RequestTimeout):
        rounds(world, 1)
    assert rounds(world, 2) == [] and len(world.spot.orders) == 1


def test_a_fill_whose_trades_are_not_listed_yet_is_waited_for(world):
    world.service.orders, world.binance.trades_lag = [], True
    assert rounds(world, 3) == ["buy 3 AAAUSDT at 100.5"]
    world.binance.trades_lag, world.service.positions = False, []
    assert rounds(world, 2) == ["sell 2.997 AAAUSDT at market"]


def test_an_order_that_is_refused_does_not_stop_the_next(world, caplog, monkeypatch):
    place = world.spot.place

    def too_fine(name, symbol, side, kind, amount, price):
        return place(name, symbol, side, kind, amount + Decimal("1e-5") * (symbol == A), price)

    monkeypatch.setattr(world.spot, "place", too_fine)
    assert len(rounds(world, 3)) == 2
    assert [order.symbol for order in world.spot.orders] == [B] and "LOT_SIZE" in caplog.text


def test_by_default_it_signs_nothing_and_it_waits_out_a_rate_limit(world):
    world.binance.limited = 1
    with start(world) as follower:
        try:
            said = [follower.stderr.readline() for _ in range(3)]
            world.service.positions = []
            said.append(follower.stderr.readline())
        finally:
            follower.kill()
    pause, *orders = (line.partition("dry run  ")[2].strip() for line in said)
    assert pause.startswith("Pausing for 1 seconds") and "Too much request weight" in pause
    assert orders == [
        "buy 3 AAAUSDT at 100.5",
        "bid 1.11 BBBUSDT at 90",
        "sell 3 AAAUSDT at market",
    ]
    assert not world.binance.signed and not list(Path().iterdir())


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--trade"], "--ledger"),
        (["--trade", "--ledger=x", "--exchange=kraken"], "only on binance"),
    ],
)
def test_trading_needs_a_ledger_and_an_exchange_that_is_known_to_work(words, said, capsys):
    with pytest.raises(SystemExit):
        example.parse(["--budget=1", *words])
    assert said in capsys.readouterr().err.splitlines()[-1]

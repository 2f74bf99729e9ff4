"""From `pennant download --top` to a portfolio's backtest, with a coin that dies."""

import json

import pytest

from pennant.service.cli import main
from pennant.service.store import IMPORTED, Store
from pennant.strategy.times import DAY, HOUR
from tests.service.feeds.ranked import DEATH, FIRST, NOW, SMALL, klines_asked, ranked_exchange

RANGE = ["--start", "2024-02-01", "--end", "2024-04-20"]


@pytest.fixture
def exchange(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ranked_exchange() as exchange:
        yield exchange
        assert exchange.violations == []


def pennant(exchange, *words, data="store"):
    small = [word for assignment in SMALL for word in ("--set", assignment)]
    return main([*words, "--data", data, *exchange.arguments(), *small])


def backtest(exchange, capsys, *words, data="store"):
    capsys.readouterr()
    words = "backtest", "--json", "--set", "compute.workers=1", *words
    assert pennant(exchange, *words, data=data) == 0
    return json.loads(capsys.readouterr().out)


def test_the_download_backtests_as_the_whole_market_does(exchange, capsys, tmp_path):
    assert pennant(exchange, "download", "--top", "2", *RANGE) == 0
    assert capsys.readouterr().out.splitlines() == [
        "The store has 4 pairs.",
        "trend: 1d candles of the 3 coins that were ever in the top 2; "
        "1 stopped trading (DEADUSDT)",
        "dip: 1h candles of the 3 coins that were ever in the top 2; 1 stopped trading (DEADUSDT)",
    ]
    whole = {s: exchange.bars(s, FIRST, NOW, HOUR) for s in exchange.markets if s.endswith("USDT")}
    Store(tmp_path / "whole").add_candles(whole, HOUR, IMPORTED)
    exchange.requests.clear()
    ours, truth = (
        backtest(exchange, capsys, "--strategy", "portfolio", *RANGE, data=data)
        for data in ("store", "whole")
    )
    assert not exchange.requests
    assert truth["summary"]["trades"] > 10
    for name, figure in truth["summary"].items():
        assert ours["summary"][name] == pytest.approx(figure, rel=1e-6), name
    assert ours["summary"]["exit_reasons"]["write_off"] == 1
    assert "no longer trade at the end: DEADUSDT." in json.dumps(ours)


def test_a_pair_that_only_the_archive_remembers_is_fetched_once_it_answers(exchange, capsys):
    exchange.delist("DEADUSDT")
    exchange.archive.names_a_page, exchange.archive.down = 1, True
    assert pennant(exchange, "download", "--top", "2", *RANGE) == 1
    assert "alone has the delisted DEADUSDT. What came so far is stored" in capsys.readouterr().err
    exchange.archive.down = False
    assert pennant(exchange, "download", "--top", "2", *RANGE) == 0
    assert "1 stopped trading (DEADUSDT)" in capsys.readouterr().out
    exchange.requests.clear()
    assert pennant(exchange, "download", "--top", "2", *RANGE) == 0
    assert klines_asked(exchange) == []


def test_a_backtest_tops_up_at_its_own_bar_and_minutes_only_for_named_coins(
    exchange, capsys, caplog, tmp_path
):
    assert pennant(exchange, "download", "--top", "2", *RANGE) == 0
    exchange.requests.clear()
    plain = "--strategy", "dip", "--set", "rule.options.model=false"
    backtest(exchange, capsys, *plain, "--start", "2024-04-01", "--end", "2024-05-10")
    asked = {(query["symbol"], query["interval"]) for query in klines_asked(exchange)}
    assert {pair for pair in asked if pair[1] != "1d"} == {("BTCUSDT", "1h"), ("NEXTUSDT", "1h")}
    assert "drawn only from the stored pairs" in caplog.text
    assert Store(tmp_path / "store").missing("THINUSDT", DEATH, DEATH + 70 * DAY, bar=DAY) == []

    exchange.requests.clear()
    assert pennant(exchange, "backtest", "--strategy=threshold", *RANGE) == 1
    assert "try --strategy portfolio" in capsys.readouterr().err
    assert not exchange.requests


def test_months_with_too_few_coins_are_reported(exchange, capsys):
    assert pennant(exchange, "download", "--top", "4", *RANGE) == 0
    assert "fewer than 4 coins with enough history in 2 of the 3 months" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "error"),
    [(["--top", "0"], "from 1 to 100"), (["--top", "2", "--set", "feed.quote=EUR"], "in EUR")],
)
def test_a_universe_that_cannot_be_is_refused(exchange, capsys, words, error):
    assert pennant(exchange, "download", *words, *RANGE) == 1
    assert error in capsys.readouterr().err

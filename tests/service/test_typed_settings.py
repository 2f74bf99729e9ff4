"""Settings as people type them, by every way in."""

from pathlib import Path

import pandas as pd
import pytest

import pennant
from pennant.service.api.backtest_routes import BacktestRequest
from pennant.service.cli import main
from pennant.service.config.loading import ConfigSource
from pennant.strategy.times import MINUTE
from tests.strategy.markets import candles


def load(*assignments):
    return ConfigSource(assignments=assignments, strategies=("threshold",)).load()


@pytest.mark.parametrize(
    ("typed", "days"),
    [("3M", 90), ("3m", 90), ("1MS", 30), ("2ME", 60), ("6mo", 180), ("3 Months", 90), ("1y", 365)],
)
@pytest.mark.parametrize(
    "key", ["universe.min_age", "strategies.trend.model.window", "server.max_range"]
)
def test_months_are_never_read_as_minutes(key, typed, days):
    with pytest.raises(pennant.PennantError, match=rf"\b{days}d"):
        load(f"{key}={typed}")


@pytest.mark.parametrize("flags", ["--candle-length 1M", "--series fear --delay 1M"])
def test_an_import_takes_no_months_for_minutes(flags, capsys):
    assert main(["import", "BTCUSDT.csv", *flags.split()]) == 1
    assert "like 30d" in capsys.readouterr().err


def test_a_plug_in_takes_no_months_for_minutes():
    class Hold(pennant.Rule):
        hold: pennant.Duration = "7d"

        def decide(self, view):
            return None

    with pytest.raises(pennant.PennantError, match="like 30d"):
        pennant.backtest({"A": candles(1, 2, 3)}, rule=Hold, settings={"rule.options.hold": "1M"})


@pytest.mark.parametrize("typed", ["5m", "5min", "5MIN", "5 Minutes"])
def test_minutes_are_still_minutes(typed):
    assert load(f"data.bar={typed}").settings_of("threshold").data.bar == 5 * MINUTE


@pytest.mark.parametrize(
    ("assignment", "meant"),
    [
        ("costs.fee=0.1", "0.001"),
        ("costs.fee=0.04", "0.0004"),
        ("costs.fee=0.6", "0.006"),
        ("costs.fee=10", "0.001"),
        ("strategies.dip.costs.fee=0.075", "0.00075"),
        ("costs.slippage=0.05", "0.0005"),
        ("costs.trade_through=0.1", "0.001"),
        ("costs.write_off=5", "0.05"),
        ("costs.volume_share=10", "0.1"),
        ("rule.stop_loss=2", "0.02"),
    ],
)
def test_a_percentage_typed_for_a_fraction_is_refused_with_the_fraction(assignment, meant):
    with pytest.raises(pennant.PennantError, match=rf"did you mean the fraction {meant}\?"):
        load(assignment)


@pytest.mark.parametrize("fee", [0.006, 0.012, 0.0149, 0.02])
def test_the_highest_fees_of_real_exchanges_are_taken(fee):
    assert load(f"costs.fee={fee}").settings_of("threshold").costs.fee == fee


@pytest.mark.parametrize(
    ("typed", "symbols"),
    [
        ("BTCUSDT ETHUSDT", "BTCUSDT,ETHUSDT"),
        ("btc/usdt  eth-usdt; SOL_USDT", "BTCUSDT,ETHUSDT,SOLUSDT"),
        ("BTC USDT", "BTCUSDT"),
        ("BTC / USDT ETH / USDT", "BTCUSDT,ETHUSDT"),
        ("BTC USDT, eth usdt", "BTCUSDT,ETHUSDT"),
        ("BTC USDT ETH USDT", "BTCUSDT,ETHUSDT"),
        ("BTC ETH SOL", "BTC,ETH,SOL"),
    ],
)
def test_spaces_part_symbols_but_not_a_coin_and_its_quote(typed, symbols):
    symbols = tuple(symbols.split(","))
    assert load(f"symbols={typed}").symbols == load(f"symbols=[{typed}]").symbols == symbols
    assert BacktestRequest(start="", end="", symbols=typed).symbols == symbols

    data = pennant.from_frames(dict.fromkeys([*symbols, "OTHERUSDT"], candles(1, 2, 3)))
    assert tuple(data.prices(symbols=typed)) == symbols
    weights = pd.DataFrame({symbols[0]: [1]}, data.prices().index[:1])
    assert tuple(pennant.backtest(data, weights=weights, symbols=typed).result.symbols) == symbols

    for name, words in {"quoted.yaml": [typed], "bare.yaml": typed.split()}.items():
        assert main(["init", "--config", name, "--symbols", *words]) == 0
        assert ConfigSource(Path(name)).load().symbols == symbols
    Path("config.yaml").write_text(f"symbols: {typed}\n")
    assert load().symbols == symbols


def test_too_many_coins_are_refused_in_plain_words(capsys):
    many = [f"C{number}USDT" for number in range(2001)]
    with pytest.raises(pennant.PennantError, match="2,001 coins is over the limit of 2,000"):
        load(f"symbols={','.join(many)}")
    schemes = {"rest": "http", "archive": "http", "stream": "ws"}
    nowhere = [f"--set=feed.{name}_url={scheme}://127.0.0.1:9" for name, scheme in schemes.items()]
    assert main(["serve", *nowhere, "--symbols", *many[:101]]) == 1
    assert "a live service follows at most 100 coins, not 101" in capsys.readouterr().err


def test_a_model_of_too_many_coins_minutes_is_refused_with_a_window_that_fits():
    with pytest.raises(
        pennant.PennantError, match=r"limit is 15,000,000; add --set model.window=17d"
    ):
        load().settings_of("threshold").check_runnable(600)
    for change in ("model.window=17d", "data.bar=15min"):
        load(change).settings_of("threshold").check_runnable(600)

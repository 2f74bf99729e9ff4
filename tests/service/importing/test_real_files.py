import numpy as np
import pandas as pd
import pytest

from pennant.strategy.times import MINUTE, parse_time

OHLCV = ["open", "high", "low", "close", "volume"]


def test_every_format_matches_its_expected_totals(pennant, real_data, subtests):
    expected = pd.read_csv(real_data / "formats" / "expected.csv")
    assert len(expected) >= 19
    for file in expected.itertuples():
        with subtests.test(file.file):
            settings = "--data", f"store{file.Index}", "--set", f"data.bar={file.bar}"
            report = pennant(
                "import", real_data / "formats" / file.file, "--symbol=X", *settings[:2]
            )
            bars = pennant.bars("X", *settings)
            clashes = report.count("1 row at odds")
            kind = "ticks" if file.kind == "ticks" else "candles"
            assert f" {file.rows - clashes:,} {kind}" in report
            assert parse_time(bars["time"].iloc[0]) == parse_time(file.first_bar)
            assert parse_time(bars["time"].iloc[-1]) == parse_time(file.last_bar)
            assert (bars["high"].max(), bars["low"].min()) == pytest.approx((file.high, file.low))
            assert bars["volume"].sum() == pytest.approx(file.volume, rel=1e-9)
            bought = (bars["volume"] + bars["signed_volume"]).sum(min_count=1) / 2
            assert bought == pytest.approx(file.buy_volume, rel=1e-9, nan_ok=True)


def test_bars_from_trades_equal_the_exchanges_candles(pennant, real_data):
    folder = real_data / "formats" / "freqtrade"
    pennant("import", folder / "XRP_ETH-trades.feather")
    candles = pd.read_feather(folder / "XRP_ETH-1m.feather")
    bars = pennant.bars("xrp/eth").query("trades > 0")
    assert len(bars) == 2_469
    assert pd.to_datetime(bars["time"]).tolist() == candles["date"].tolist()
    np.testing.assert_allclose(bars[OHLCV], candles[OHLCV], rtol=1e-12)


def test_one_market_in_four_files_is_stored_once(pennant, real_data):
    pennant("import", real_data / "formats" / "freqtrade")
    bars = pennant.bars("XRPETH")
    assert (bars["volume"].sum(), bars["trades"].sum()) == (5_545_735, 12_477)


def test_repeats_in_a_file_without_ids_are_trades_but_a_second_import_is_not(pennant, real_data):
    path = real_data / "ticks" / "POA_2019-08-06_16.00.csv.gz"
    pennant("import", path)
    assert "Stored 0 new rows" in pennant("import", path)
    assert pennant.ticks("POABTC")["size"].tolist() == pd.read_csv(path)["amount"].tolist()


def test_perpetuals_are_refused_over_spot(pennant, real_data):
    pennant("import", real_data / "year" / "SUIUSDT-1m.parquet")
    refusal = pennant.refusal("import", real_data / "majors" / "SUI_USDT_USDT-1m-futures.feather")
    assert "contradicts the stored SUIUSDT" in refusal
    assert "--data" in refusal


def test_funding_is_a_side_series_and_never_prices(pennant, real_data):
    assert "--series" in pennant.refusal("import", real_data / "funding")
    words = "--series", "funding", "--delay", "5min", "--stamp", "known"
    pennant("import", real_data / "funding", *words)
    stored = {series.symbol: series for series in pennant.store.side_series()}
    rates = pd.read_feather(real_data / "funding" / "BTC_USDT_USDT-8h-funding_rate.feather")
    assert len(stored) == 16
    assert stored["BTCUSDT"].values.tolist() == rates["open"].tolist()
    assert stored["BTCUSDT"].known.tolist() == (rates["date"].astype(int) + 5 * MINUTE).tolist()
    assert pennant.store.series() == []


def test_hourly_candles_need_no_option_and_a_crash_is_not_a_break(pennant, real_data):
    paths = [real_data / "hours" / f"{coin}USDT-1h.parquet" for coin in ("LUNA", "BTC", "LINK")]
    checks = [line for line in pennant("import", *paths).splitlines() if "  check  " in line]
    assert ["2022-05-31" in line for line in checks if "break" in line] == [True]
    assert not [line for line in checks if "2020-03-12" in line or "2021-05-19" in line]
    stored = pennant.store.bars("LINKUSDT", 60 * MINUTE, 0, 2**62)
    assert stored[OHLCV].values.tolist() == pd.read_parquet(paths[2])[OHLCV].values.tolist()

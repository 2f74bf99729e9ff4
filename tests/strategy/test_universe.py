import numpy as np
import pytest

from pennant.strategy.data.universe import rank
from pennant.strategy.errors import PennantError
from pennant.strategy.settings import UniverseSettings
from pennant.strategy.symbols import read_pairs
from pennant.strategy.times import DAY, parse_time
from tests.strategy.markets import instants, market_of
from tests.strategy.slow import FIRST, day, hourly, run

JUNE = parse_time("2023-06-01")
DAYS = (JUNE - FIRST) // DAY
PLAIN = {"strategies.trend.rule.options.model": False}


def flat(volume, first=0, last=DAYS + 30, price=100):
    return hourly(np.full((last - first) * 24, price), day(first), volume)


def ranked(frames, top=10, **settings):
    return rank(
        market_of(frames, DAY), read_pairs(frames), UniverseSettings(top=top, **settings), JUNE
    )


def test_coins_are_ranked_by_quote_volume_and_not_by_units():
    frames = {"A": flat(2, price=1e4), "B": flat(1, price=1e-4), "C": flat(3)}
    assert ranked(frames) == ("C", "A", "B")
    assert ranked(frames, top=2) == ("C", "A")


def test_a_few_wild_days_do_not_bring_a_coin_in():
    pumped = flat(1)
    pumped.loc[instants(pumped["time"]) >= day(DAYS - 12), "volume"] *= 1000
    assert ranked({"A": flat(2), "B": pumped}, top=1) == ("A",)
    assert ranked({"A": flat(2), "B": pumped}, top=1, window="10d") == ("B",)


def test_a_coin_needs_ninety_days_and_must_still_trade():
    frames = {
        "OLD": flat(1, first=DAYS - 91),
        "YOUNG": flat(9, first=DAYS - 89),
        "DEAD": flat(9, last=DAYS - 3),
        "DOOMED": flat(2, last=DAYS + 1),
    }
    assert ranked(frames) == ("DOOMED", "OLD")
    assert ranked(frames, min_age="30d") == ("YOUNG", "DOOMED", "OLD")


def test_a_reused_ticker_is_a_new_coin():
    reused = flat(9)
    times = instants(reused["time"])
    reused.loc[times >= day(100), ["open", "high", "low", "close"]] *= 1000
    reused = reused[(times < day(90)) | (times >= day(100))]
    assert ranked({"A": flat(1), "B": reused}) == ("A",)


def rising(volumes, days=100):
    """With a volume for January, and one for the rest."""
    frame = hourly(100 + np.sqrt(np.arange(days * 24)), volume=volumes[0])
    frame.loc[31 * 24 :, "volume"] *= volumes[1] / volumes[0]
    return frame


def test_a_coin_that_leaves_the_universe_is_sold_and_its_heir_is_bought():
    frames = {"AUSDT": rising((9, 1)), "BUSDT": rising((1, 9)), "USDCUSDT": rising((99, 99))}
    one = {"strategies.trend.universe.top": 1}
    fills = run(frames, ["trend"], day(35), day(70), PLAIN, one)["trend"].track.fills_frame()
    story = [(f"{f.time:%m-%d}", f.side, f.symbol) for f in fills.itertuples()]
    assert story[:3] == [
        ("02-05", "buy", "AUSDT"),
        ("03-01", "sell", "AUSDT"),
        ("03-01", "buy", "BUSDT"),
    ]


@pytest.mark.parametrize(("lives", "warned"), [(100, True), (50, False)])
def test_a_result_says_so_when_its_coins_all_survive(lives, warned):
    frames = {"AUSDT": rising((2, 2)), "BUSDT": rising((1, 1), lives)}
    result = run(frames, ["trend"], day(35), day(99), PLAIN)["trend"].result
    assert any("surviv" in note for note in result.notes) == warned


def test_a_range_with_no_coin_old_enough_is_refused_with_the_way_out():
    with pytest.raises(PennantError, match=r"trend has no coin.*universe\.min_age"):
        run(
            {"AUSDT": rising((1, 1))},
            ["trend"],
            day(35),
            day(50),
            PLAIN,
            {"universe.min_age": "90d"},
        )

"""That a replay and a live service lose and repeat no event, however often they are killed."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.measure import settings
from benchmarks.wide.strain import NOON, PATIENCE, live_words, sparse_market
from pennant.service.store import SIMULATED, Store
from pennant.strategy.data.simulation import simulate
from pennant.strategy.times import DAY, HOUR, SECOND, iso
from tests.service.live.harness import EAGER, Command
from tests.service.live.kills import check_against, survive_kills
from tests.standin import StandIn

KILLS = 100


def kills() -> None:
    with ThreadPoolExecutor() as both:
        lanes = [both.submit(lane, KILLS) for lane in (kill_replay, kill_live)]
        for lane in lanes:
            print(f"  {KILLS} kills {lane.result()}")


def kill_replay(count: int) -> str:
    end = NOON + count * HOUR
    Store(Path("replay")).add_ticks(simulate(NOON - DAY, end, coins=3, edge=3), SIMULATED)
    guarded = (
        "guard.enabled=true",
        "guard.window=1d",
        "guard.min_trades=10",
        "guard.min_t=-99",
        "guard.max_drawdown=1",
    )
    words = "serve", "--data", Path("replay"), "--replay", f"{iso(NOON)}/{iso(end)}"
    words, log = (*words, *settings(*EAGER, *guarded)), Path("replay.log")
    seen = survive_kills(log, (*words, "--speed", 10_000), count, seed=1)
    endings = []
    for again in ([], ["--fresh"]):
        with Command(log, *words, "--speed", "max", *again) as service:
            signals = service.wait(lambda signals: signals["status"] == "finished", PATIENCE)
            endings.append((check_against([] if again else seen, service), signals["paper_record"]))
    assert endings[0] == endings[1]
    return f"of a replay, over {len(seen)} of its {len(endings[0][0])} events: the same as unbroken"


def kill_live(count: int) -> str:
    ticks = sparse_market(3, NOON - DAY, NOON + count * HOUR, every=10 * SECOND)
    with StandIn(ticks, now=NOON) as exchange:
        lenient = (
            "signals.max_lag=10min",
            "signals.valid_for=10min",
            "rule.apex=4min",
            "model.window=1d",
        )
        words, log = live_words(exchange, *EAGER, *lenient), Path("live.log")
        exchange.clock.run(speed=120)
        seen = survive_kills(log, words, count, seed=2)
        with Command(log, *words) as service:
            service.wait(lambda signals: signals["status"] == "ok", PATIENCE)
            events = check_against(seen, service)
    late = sum(event["late"] for event in events)
    return f"of a live service: none of {len(events)} events lost or repeated; {late} sells late"

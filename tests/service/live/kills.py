"""Killing a service again and again. The tests do it a few times, and the benchmark a hundred."""

import random
import time
from contextlib import suppress

import psutil

from tests.service.live.harness import Command, wait_for


def survive_kills(log, words, count, seed, between=lambda: None, warm=False):
    """Kill `pennant words...` at `count` seeded moments. Returns every event that a client saw.

    One kill in four falls in start-up. After each, whatever had been published must still be there,
    the position must be the one that the events describe, and no process may be left behind.
    """
    chance, seen, start_up = random.Random(seed), [], 0.0
    for kill in range(count):
        began = time.monotonic()
        with Command(log, *words, warm=warm) as service:
            if kill % 4 == 3:
                time.sleep(chance.uniform(0, start_up))
            else:
                check_against(seen, service)
                service.wait(
                    lambda signals: signals["status"] != "warming_up" and signals["last_event_id"]
                )
                start_up = time.monotonic() - began
                time.sleep(chance.uniform(0, 0.5))
                seen = check_against(seen, service)
                time.sleep(chance.uniform(0, 0.05))
            children = psutil.Process(service.process.pid).children(recursive=True)
            assert service.process.poll() is None, service.log
        wait_for(lambda children=children: not any(map(_is_alive, children)))
        between()
    return seen


def check_against(seen, service):
    signals, events = service.get("/signals").json(), service.events()
    assert events[: len(seen)] == seen
    assert signals["last_event_id"] >= len(seen)
    assert [event["id"] for event in events] == list(range(1, len(events) + 1))
    assert [event["action"] for event in events] == (["buy", "sell"] * len(events))[: len(events)]
    buys, sells = ([event["position_id"] for event in events[i::2]] for i in (0, 1))
    assert buys == sorted(set(buys)) and sells == buys[: len(sells)]
    holding = signals["last_event_id"] % 2
    weights = events[signals["last_event_id"] - 1]["weights"] if holding else {}
    assert signals["target_weights"] == weights
    return events


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False

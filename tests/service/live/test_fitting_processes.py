"""No model waits long for another's fit, and those with capital wait for none without it."""

import asyncio
import time

import pytest

from pennant.service.config.loading import ConfigSource
from pennant.service.live import fits
from pennant.service.live.fitting import Course, fit_from_store
from pennant.service.live.warm_up import WarmUp
from pennant.service.publishing.metrics import Metrics
from pennant.service.workers.worker import Worker
from pennant.strategy.times import DAY
from tests.service.live.harness import Running, wait_for
from tests.service.live.trio import START, TRIO, ticks
from tests.standin import StandIn


def test_the_portfolio_is_ready_while_a_fit_of_threshold_hangs(store, monkeypatch):
    run, fetch, hung = Worker.run, WarmUp._fetch, []

    async def after_threshold(warm_up, runner, time):
        while runner.strategy.name != "threshold" and not hung:
            await asyncio.sleep(0.1)
        await fetch(warm_up, runner, time)

    async def one_at_a_time(worker, job, *arguments):
        is_fit = getattr(job, "func", None) is fit_from_store
        if is_fit and job.args[1].settings.rule.entry == "threshold":
            hung.append(worker)
        if worker in hung:
            await asyncio.Event().wait()
        return await run(worker, job, *arguments)

    monkeypatch.setattr(WarmUp, "_fetch", after_threshold)
    monkeypatch.setattr(Worker, "run", one_at_a_time)
    with (
        StandIn(ticks(), now=START + DAY // 2) as exchange,
        Running(store, (*TRIO, *exchange.assignments())) as service,
    ):
        signals = service.snapshots.signals
        wait_for(lambda: signals("trend").status == signals("dip").status == "ok", seconds=10)
        assert signals("threshold").status == "warming_up"


class Processes:
    """Stands in for the fitting processes. `seconds` has how long each rule's fit takes."""

    def __init__(self, monkeypatch, seconds):
        self.began, self.running, first = {}, {}, time.monotonic()

        async def run(worker, job, *_):
            self.running[worker] = rule = job.args[1].settings.rule.entry
            self.began[rule] = round(time.monotonic() - first)
            await asyncio.sleep(seconds[rule])

        monkeypatch.setattr(Worker, "run", run)
        monkeypatch.setattr(Worker, "stop", lambda worker: self.running.pop(worker, None))

    async def fit(self, names, seconds, *assignments):
        """Have these models fall due together, and give the processes that are left later."""
        config, models = ConfigSource(assignments=assignments).load(), []
        for name in names:
            models.append(one := fits.Fits(None, lambda _: asyncio.sleep(0), Metrics(), models[:]))
            one.course = Course(config.settings_of(name), (), None)
            one.need_from(name, DAY)
        tasks = [asyncio.create_task(one.run()) for one in reversed(models)]
        await asyncio.sleep(seconds)
        left = sorted(self.running.values())
        for task in tasks:
            task.cancel()
        return left


@pytest.mark.parametrize(
    ("dip_takes", "began", "left"),
    [
        (5, {"dip": 0, "trend": 5, "threshold": 7}, ["threshold"]),
        (10**6, {"dip": 0, "trend": 30, "threshold": 30}, ["dip", "threshold"]),
    ],
)
def test_fits_take_turns_unless_one_hangs_and_only_an_hourly_model_keeps_its_process(
    monkeypatch, dip_takes, began, left
):
    processes = Processes(monkeypatch, {"dip": dip_takes, "trend": 2, "threshold": 1})
    assert asyncio.run(processes.fit(["dip", "trend", "threshold"], 60)) == left
    assert processes.began == began


@pytest.mark.parametrize(("market", "said"), [("spot", "Buys"), ("perpetual", "New positions")])
def test_the_log_of_a_hung_fit_has_the_markets_word(monkeypatch, caplog, market, said):
    asyncio.run(Processes(monkeypatch, {"dip": 10**6}).fit(["dip"], 901, f"feed.market={market}"))
    assert caplog.messages == [
        f"{said} are paused because the fit for 1970-01-02T00:00:00Z failed: it hung"
    ]

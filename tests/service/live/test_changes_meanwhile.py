"""What changes while a fit waits for its turn, or while a decision reads the checks."""

import asyncio
from types import SimpleNamespace

from pennant.service.config.loading import ConfigSource
from pennant.service.live import checks
from pennant.service.live.fits import Fits
from pennant.service.live.fitting import Course
from pennant.service.publishing.metrics import Metrics
from pennant.service.workers.worker import Worker
from pennant.strategy.times import DAY
from tests.service.live.test_live import buy, exchange_with, live


def test_a_model_that_starts_over_while_it_waits_for_another_loses_no_fit(monkeypatch):
    async def run(worker, job, tell):
        await asyncio.sleep(5)
        for time in job.args[2]:
            tell(SimpleNamespace(fit=SimpleNamespace(time=time, id="fit")))

    async def fitted():
        config, models = ConfigSource().load(), []
        for name in ("dip", "trend"):
            models.append(one := Fits(None, lambda _: asyncio.sleep(0), Metrics(), models[:]))
            one.course = Course(config.settings_of(name), (), None)
            one.need_from(name, DAY)
        tasks = [asyncio.create_task(one.run()) for one in models]
        await asyncio.sleep(60)
        for one in models:
            one.allow(2 * DAY)
        await asyncio.sleep(1)
        models[1].start_over()
        await asyncio.sleep(60)
        for task in tasks:
            task.cancel()
        return [one.fit.time for one in models[1].fitted(range(DAY, 3 * DAY, DAY))]

    monkeypatch.setattr(Worker, "run", run)
    assert asyncio.run(fitted()) == [DAY, 2 * DAY]


def test_a_task_that_recovers_while_the_checks_are_read_stops_nothing(store, monkeypatch):
    with exchange_with() as exchange, live(store, exchange) as service:
        service.wait(lambda signals: signals.status == "ok")
        failures, paused = service.service._source.failures, checks.paused

        def recovering(*terms):
            if "counts" in terms[0]:
                failures.clear()
            return paused(*terms)

        monkeypatch.setattr(checks, "paused", recovering)
        failures["counts"] = "ValueError: no"
        service.wait(lambda signals: signals.status == "stale")
        service.wait(lambda signals: signals.status == "ok")
        buy(exchange, service)

"""`pennant check`."""

import argparse
import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from pennant.service.api.server import token_for
from pennant.service.checkup import exchange, folder
from pennant.service.checkup.alerts import check_webhooks, try_alerts
from pennant.service.checkup.finding import Finding, Report
from pennant.service.config.schema import Config
from pennant.service.migrations.journal_formats import require_default_strategy
from pennant.service.state.strategy_group import live_symbols
from pennant.service.systems import require_openmp
from pennant.service.workers.worker import Worker
from pennant.strategy.errors import PennantError
from pennant.strategy.wording import counted

_EXCHANGE_SECONDS = 44
_SPARE_SECONDS = 8
"""For a process to start and to close its links."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Give it the options and the environment that `pennant serve` will have. It takes under a "
        "minute, sends each of alerts.urls a test message, and exits with 1 if it finds a fault."
    )


def run(args: argparse.Namespace, config: Config) -> None:
    levels = []

    def report(finding: Finding) -> None:
        levels.append(finding.level)
        level = finding.level.upper() if finding.level == "fault" else finding.level
        print(f"{level:<8}{finding.topic:<13}{_without_paths(finding.text, config)}", flush=True)

    for finding in (_system(config, args), *check_webhooks(config)):
        report(finding)
    asyncio.run(_check_the_world(args.data, config, report))
    if faults := levels.count("fault"):
        raise PennantError(f"{counted(faults, 'fault')} found")
    print("No fault found" + (", but see the warnings." if "warning" in levels else "."))


def _system(config: Config, args: argparse.Namespace) -> Finding:
    try:
        require_openmp()
        require_default_strategy(args.data / "journals" / "live.sqlite", config, args.source.path)
        live_symbols(config)
        access = "needs its token" if token_for(config.server) else "is for this machine only"
    except PennantError as error:
        return Finding("fault", "Settings", str(error))
    return Finding("ok", "Settings", f"they are valid, and the API {access}")


async def _check_the_world(root: Path, config: Config, report: Report) -> None:
    of_folder = partial(folder.check_folder, root, config)
    of_exchange = partial(exchange.check_exchange, root, config, _EXCHANGE_SECONDS)
    disk = "its disk, or another command that has it locked"
    await asyncio.gather(
        _apart(of_folder, [folder.TOPIC], disk, report),
        _apart(of_exchange, exchange.TOPICS, "the network and its name servers", report),
        try_alerts(config.alerts, report),
    )


async def _apart(
    check: Callable[[Report], None], topics: Sequence[str], suspect: str, report: Report
) -> None:
    """Run a check in its own process, since a thread that hangs on I/O cannot be stopped."""
    worker, heard = Worker("checking"), list[Finding]()

    def hear(finding: Finding) -> None:
        if finding not in heard:
            heard.append(finding)
            report(finding)

    def unheard() -> list[str]:
        return [topic for topic in topics if all(topic != one.topic for one in heard)]

    try:
        async with asyncio.timeout(_EXCHANGE_SECONDS + _SPARE_SECONDS):
            await worker.run(check, hear)
    except (PennantError, TimeoutError) as error:
        # A process that hangs only as it closes has already said all.
        if unheard() or isinstance(error, PennantError):
            cause = str(error) or f"it did not answer in time; check {suspect}"
            hear(Finding("fault", (unheard() or topics)[0], cause))
    finally:
        worker.stop()
    if unheard():
        print(f"{'':<8}Not tried: {', '.join(unheard())}", flush=True)


def _without_paths(text: str, config: Config) -> str:
    """A library's error may quote a URL, and a proxy's path may be its key."""
    for url in (config.feed.rest_url, config.feed.stream_url, config.feed.archive_url):
        if path := urlsplit(url).path:
            text = text.replace(path, "/...")
    return text

"""Binance's daily and monthly files. Nothing depends on them: they only save requests."""

import asyncio
import hashlib
import logging
import tempfile
import time
import zipfile
import zlib
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import closing
from typing import IO, Literal, NamedTuple

import httpx
import pandas as pd

from pennant.service.feeds.binance.rows import MALFORMED, archived_ticks, candles_from, kline_table
from pennant.service.feeds.protocol import INTERVALS

log = logging.getLogger(__name__)

Period = Literal["monthly", "daily"]
_FILES_AT_ONCE = 16
_ROWS_AT_ONCE = 250_000
_REST_AFTER_FAILURE_SECONDS = 60


class File(NamedTuple):
    period: Period
    date: str
    start: int
    end: int


def file_holding(moment: int, period: Period) -> File:
    span = pd.Timestamp(moment).to_period("M" if period == "monthly" else "D")
    return File(period, str(span), span.start_time.value, (span + 1).start_time.value)


class Archive:
    """A file that is absent, unreachable or wrong gives no pages."""

    def __init__(self, client: httpx.AsyncClient, url: str) -> None:
        self._client, self._url = client, url
        self._slots = asyncio.Semaphore(_FILES_AT_ONCE)
        self._unreachable_until = 0.0

    def candles(self, symbol: str, file: File, bar: int) -> AsyncGenerator[pd.DataFrame]:
        interval = INTERVALS[bar]
        path = f"{file.period}/klines/{symbol}/{interval}/{symbol}-{interval}-{file.date}.zip"
        return self._pages(path, lambda rows: candles_from(kline_table(rows)))

    def trades(self, symbol: str, file: File) -> AsyncGenerator[pd.DataFrame]:
        path = f"{file.period}/aggTrades/{symbol}/{symbol}-aggTrades-{file.date}.zip"
        return self._pages(path, archived_ticks)

    async def _pages(
        self, path: str, read: Callable[[pd.DataFrame], pd.DataFrame]
    ) -> AsyncGenerator[pd.DataFrame]:
        name = path.rpartition("/")[2]
        # A month of one coin's trades can be gigabytes.
        with tempfile.TemporaryFile() as zipped:
            try:
                async with self._slots:
                    if not await self._fetch(f"{self._url}/data/spot/{path}", zipped):
                        return
                pages = map(read, _rows(zipped))
                while (page := await asyncio.to_thread(next, pages, None)) is not None:
                    yield page
            except httpx.HTTPError as error:
                self._unreachable_until = time.monotonic() + _REST_AFTER_FAILURE_SECONDS
                log.info("The archive did not give %s (%r); going on without it", name, error)
            except (*MALFORMED, zipfile.BadZipFile, zlib.error, EOFError) as error:
                log.warning("%s is damaged (%s); taking its rows from elsewhere", name, error)

    async def _fetch(self, url: str, into: IO[bytes]) -> bool:
        if time.monotonic() < self._unreachable_until:
            return False
        checksum = await self._client.get(f"{url}.CHECKSUM")
        if checksum.status_code == 404:
            return False
        checksum.raise_for_status()
        digest = hashlib.sha256()
        async with self._client.stream("GET", url) as reply:
            reply.raise_for_status()
            async for chunk in reply.aiter_bytes():
                digest.update(chunk)
                into.write(chunk)
        if checksum.text.lower().split()[:1] != [digest.hexdigest()]:
            raise ValueError("its checksum does not match")
        return True


def _rows(zipped: IO[bytes]) -> Iterator[pd.DataFrame]:
    with zipfile.ZipFile(zipped) as archive:
        name = archive.namelist()[0]
        with archive.open(name) as text:
            has_header = not text.read(1).isdigit()
        with archive.open(name) as text:
            reader = pd.read_csv(
                text, header=None, skiprows=int(has_header), chunksize=_ROWS_AT_ONCE
            )
            with closing(reader):
                for rows in reader:
                    # A file that was cut short ends partway through a row.
                    yield rows[rows.iloc[:, -1].notna()]

"""The daily and monthly zip files, with their checksums."""

import hashlib
import io
import re
import zipfile

import pandas as pd

from tests.standin.market import INTERVALS, MS

DAY_MS = 86_400_000
MICROSECONDS_FROM = 1_735_689_600_000
_PATH = re.compile(
    r"(?P<period>daily|monthly)/"
    r"(?:klines/(?P<a>\w+)/(?P<i>1[mhd])|(?P<kind>aggTrades|fundingRate)/(?P<b>\w+))/"
    r"(?P<name>(?(a)(?P=a)-(?P=i)|(?P=b)-(?P=kind))-(?P<date>\d{4}-\d\d(?P<day>-\d\d)?))\.zip"
)


class Archive:
    """Each fault is a set of texts, and strikes the files whose names contain one of them."""

    def __init__(self, exchange):
        self.corrupt = set()
        """Wrong prices, under the checksum of the right ones."""
        self.truncated = set()
        """Only the first half of the rows, under a checksum that matches."""
        self.absent = set()
        self.down = False
        """Its files answer 503."""
        self.headers = exchange.perpetual
        self.names_a_page = 1000
        self._exchange, self._markets, self._zips = exchange, exchange.markets, {}
        self._root = "/data/futures/um/" if exchange.perpetual else "/data/spot/"

    def index(self, query):
        """The bucket's list of the folders under a prefix, as S3 pages it."""
        prefix = query["prefix"]
        if prefix.endswith("/1d/"):
            symbol = prefix.split("/")[-3]
            first = pd.Timestamp(self._markets[symbol].time[0] * MS)
            months = pd.period_range(first, pd.Timestamp(self._exchange.clock.now), freq="M")
            keys = (f"{prefix}{symbol}-1d-{month}.zip" for month in months)
            items = "".join(
                f"<Contents><Key>{k}</Key></Contents>" for k in keys if self.get(f"/{k}")
            )
            return f"<ListBucketResult>{items}</ListBucketResult>"
        names = sorted(
            f"{prefix}{s}/" for s in self._markets if f"/{prefix}".startswith(self._root)
        )
        names = [name for name in names if name > query.get("marker", "")]
        more = str(len(names) > self.names_a_page).lower()
        items = "".join(
            f"<CommonPrefixes><Prefix>{name}</Prefix></CommonPrefixes>"
            for name in names[: self.names_a_page]
        )
        head = f"<Prefix>{prefix}</Prefix><IsTruncated>{more}</IsTruncated>"
        return f"<ListBucketResult>{head}{items}</ListBucketResult>"

    def get(self, path):
        """The file's bytes, or None."""
        match = _PATH.fullmatch(path.removeprefix(self._root).removesuffix(".CHECKSUM"))
        if not match or (match["period"] == "daily") != bool(match["day"]):
            return None
        if match["kind"] == "fundingRate" and match["day"]:
            return None
        name = f"{match['name']}.zip"
        market = self._markets.get(match["a"] or match["b"])
        period = pd.Period(match["date"])
        start, end = period.start_time.value // MS, (period + 1).start_time.value // MS
        published = end + (DAY_MS // 2 if match["day"] else 7 * DAY_MS)
        if not market or self._exchange.clock.now // MS < published or _struck(name, self.absent):
            return None
        wants_checksum = path.endswith(".CHECKSUM")
        key = (name, _struck(name, self.truncated), self.headers)
        if key not in self._zips:
            if match["a"]:
                lines = _klines(market, start, end, INTERVALS[match["i"]], self._exchange.perpetual)
            elif match["kind"] == "fundingRate":
                paid = self._exchange.payments(match["b"])
                lines = [f"{stamp},8,{rate:.8f}" for stamp, rate in paid if start <= stamp < end]
            else:
                lines = _trades(market, start, end)
            lines = lines[: len(lines) // 2] if key[1] else lines
            self._zips[key] = self._zip(match["name"], lines) if lines else None
        data = self._zips[key]
        if data and wants_checksum:
            return f"{hashlib.sha256(data).hexdigest()}  {name}\n".encode()
        if data and _struck(name, self.corrupt):
            text = zipfile.ZipFile(io.BytesIO(data)).read(f"{match['name']}.csv").decode()
            return self._zip(match["name"], [line.replace(",", ",9", 1) for line in text.split()])
        return data

    def _zip(self, name, lines):
        header = [",".join(["name"] * (lines[0].count(",") + 1))] if self.headers else []
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as file:
            text = "\n".join([*header, *lines, ""])
            file.writestr(zipfile.ZipInfo(f"{name}.csv"), text, zipfile.ZIP_DEFLATED, 1)
        return buffer.getvalue()


def _struck(name, parts):
    return any(part in name for part in parts)


def _klines(market, start, end, length, perpetual):
    scale = 1000 if start >= MICROSECONDS_FROM and not perpetual else 1
    rows = market.klines(market.opens(start, end - 1, length), end, length, scale)
    return [row.replace('"', "") for row in rows]


def _trades(market, start, end):
    # The archive keeps microseconds that REST and the stream leave out.
    scale, extra = (1000, 417) if start >= MICROSECONDS_FROM else (1, 0)
    return [
        f"{a},{p:.8f},{q:.8f},{first},{last},{time * scale + extra},{sold},True"
        for a, p, q, first, last, time, sold in market.rows(market.between(start, end))
    ]

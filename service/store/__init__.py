"""Market data on disk: immutable Parquet parts, listed in a SQLite catalogue."""

from service.store.change import Added, Change
from service.store.claims import Claim, claiming
from service.store.series import IMPORTED, SIMULATED, Series
from service.store.store import Store

__all__ = ["IMPORTED", "SIMULATED", "Added", "Change", "Claim", "Series", "Store", "claiming"]

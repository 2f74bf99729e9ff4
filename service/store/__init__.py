"""Market data on disk: immutable Parquet parts, listed in a SQLite catalogue."""

from pennant.service.store.change import Added, Change
from pennant.service.store.claims import Claim, claiming
from pennant.service.store.series import IMPORTED, SIMULATED, Series
from pennant.service.store.store import Store

__all__ = ["IMPORTED", "SIMULATED", "Added", "Change", "Claim", "Series", "Store", "claiming"]

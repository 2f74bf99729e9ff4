from tests.service.backtests.conftest import fitted, store

__all__ = ["fitted", "store"]

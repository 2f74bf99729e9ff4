"""Made-up replies, for tests that need a whole one."""

from pennant.service.api.examples import PORTFOLIO as PORTFOLIO

_NOW, _SOON = "2025-05-20T14:31:00Z", "2025-05-20T14:32:00Z"
_WEIGHTS = {"SIM.A": 0.6, "SIM.B": 0.4}
_PRICES = {"SIM.A": 101.25, "SIM.B": 198.4}
_POSITION = {
    "id": 4,
    "strategy": "threshold",
    "signal_time": _NOW,
    "entry_time": "2025-05-20T14:31:03Z",
    "apex_time": "2025-05-20T15:31:03Z",
    "weights": _WEIGHTS,
    "entry_prices": _PRICES,
    "gross_return": 0.0004,
    "profit_line": 0.0199,
    "loss_line": -0.00995,
    "profit_line_start": 0.02,
    "loss_line_start": -0.01,
    "apex_minutes": 60,
    "apex_return": 0,
    "path": [[0, 0], [0.3, 0.0004]],
}

SIGNALS = {
    "as_of": "2025-05-20T14:31:21Z",
    "valid_until": _SOON,
    "status": "ok",
    "market": "simulated",
    "action": "buy",
    "target_weights": _WEIGHTS,
    "message": "Buy 60% SIM.A, 40% SIM.B.",
    "reasons": [
        {
            "name": "max_up",
            "passed": True,
            "value": 0.0114,
            "needs": "above",
            "limit": 0.01,
            "detail": "Forecast rise of the portfolio",
            "label": "forecast rise",
            "unit": "fraction",
            "sentence": "The forecast rise, 1.14%, meets the 1% needed",
        }
    ],
    "forecasts": {
        "SIM.A": {"horizon": "30min", "price": 101.31, "max_up": 0.012, "max_drop": 0.006},
        "SIM.B": {"horizon": "30min", "price": 198.42, "max_up": 0.0105, "max_drop": 0.007},
    },
    "position": _POSITION,
    "model": {
        "id": "pooled-20250520T1400-5f0c21aa",
        "fitted_at": "2025-05-20T14:00:00Z",
        "expires_at": "2025-05-20T15:02:00Z",
        "history_days": 60,
        "window_days": 60,
    },
    "guarded": True,
    "paper_record": {
        "window_days": 30,
        "trades": 41,
        "net_mean": 0.0021,
        "interval": [0.0002, 0.004],
        "drawdown": 0.012,
    },
    "bare": {"action": "buy", "target_weights": _WEIGHTS, "position": _POSITION},
    "feed_lag_seconds": 0.2,
    "warnings": [],
    "last_event_id": 7,
    "strategy": "threshold",
    "checked_at": {"max_up": _NOW},
}
HISTORY = {
    "market": "simulated",
    "events": [
        {
            "id": 7,
            "time": _NOW,
            "action": "buy",
            "weights": _WEIGHTS,
            "prices": _PRICES,
            "reason": "threshold",
            "position_id": 4,
            "market": "simulated",
            "valid_until": _SOON,
            "late": False,
            "strategy": "threshold",
        }
    ],
}
FORECASTS = {
    "as_of": _NOW,
    "market": "simulated",
    "forecasts": [
        {
            "symbol": "SIM.A",
            "strategy": "threshold",
            "horizon": "30min",
            "start": _NOW,
            "end": "2025-05-20T15:01:00Z",
            "price": 101.25,
            "max_up": {"mean": 0.012, "q50": 0.009, "q90": 0.027, "q99": 0.055},
            "max_drop": {"mean": 0.006, "q50": 0.004, "q90": 0.014, "q99": 0.03},
            "trend_score": None,
        }
    ],
}
CHART = {
    "market": "simulated",
    "symbol": "SIM.A",
    "times": ["2025-05-20T14:30:00Z"],
    "open": [101.1],
    "high": [101.4],
    "low": [101.0],
    "close": [101.25],
    "volume": [8.2],
    "max_up": [0.012],
    "max_drop": [0.006],
}
PERFORMANCE = {
    "strategy": "threshold",
    "market": "simulated",
    "times": ["2025-05-20T12:00:00Z", _NOW],
    "worth": [1, 0.9969],
    "bare_worth": [1, 0.9969],
    "buy_and_hold": [1, 1.004],
    "btc": None,
    "trades": [
        {
            "position_id": 3,
            "signal_time": "2025-05-20T12:40:00Z",
            "entry_time": "2025-05-20T12:40:03Z",
            "exit_time": "2025-05-20T13:36:12Z",
            "weights": {"SIM.A": 1},
            "entry_prices": {"SIM.A": 100},
            "exit_prices": {"SIM.A": 99.93},
            "reason": "stop_loss",
            "gross_return": -0.0007,
            "net_return": -0.0031,
            "real": True,
        }
    ],
}
JOB = {
    "id": "9d2c41f07be35a68",
    "market": "simulated",
    "strategies": ["threshold"],
    "status": "running",
    "stage": "Forecasting",
    "progress": 0.42,
    "start": "2025-05-20T00:00:00Z",
    "end": "2025-06-03T00:00:00Z",
    "symbols": list(_WEIGHTS),
    "error": None,
    "result": None,
}

"""The HTTP API: signals, health and backtest jobs."""

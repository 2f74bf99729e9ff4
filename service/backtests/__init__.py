"""Backtests over the store: loading, caching and spreading the work."""

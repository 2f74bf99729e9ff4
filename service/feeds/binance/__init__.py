"""Binance spot, spoken to directly."""

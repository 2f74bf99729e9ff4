"""Crypto trading signals that never flatter."""

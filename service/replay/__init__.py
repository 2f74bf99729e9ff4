"""Serving stored or simulated history as if it were happening now."""

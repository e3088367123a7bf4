"""Measuring a detector: metrics, the promotion of a candidate, and backtests."""

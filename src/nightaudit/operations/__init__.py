"""Unattended operation: health checks, scheduling, retraining, notifications and pruning."""

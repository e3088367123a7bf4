"""The transactions pipeline."""

"""The prices pipeline."""

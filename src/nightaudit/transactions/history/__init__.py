"""Repositories of the stored transactions, batches, labels and alerts."""

"""Persistent state of a workspace: the ledger and its repositories, atomic runs and model bundles."""

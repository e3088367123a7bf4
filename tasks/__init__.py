"""Thin Prefect tasks: retries, logging, schema checks and artifacts."""

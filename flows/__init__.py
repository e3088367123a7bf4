"""One short Prefect flow per pipeline."""

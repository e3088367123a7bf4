"""Read, validate and store car files, and load the stored cars for training."""

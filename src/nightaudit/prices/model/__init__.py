"""The price model: feature encoding, training, evaluation and promotion.

The `Record` classes here are stored as JSON in a model bundle, so their field names are a file format.
"""

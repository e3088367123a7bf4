"""Point-in-time features of transactions, each with its reason. No TensorFlow is needed."""

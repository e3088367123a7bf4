"""The Keras toolkit: layers, losses, networks and training."""

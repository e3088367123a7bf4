"""The command-line interface. Slow imports are deferred to the command that needs them."""

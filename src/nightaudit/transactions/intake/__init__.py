"""From a table of text to rows fit to store: mapping, identity and batch checks."""

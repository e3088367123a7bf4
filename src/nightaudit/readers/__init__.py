"""Read the bytes of a file in any supported format into a table of text."""

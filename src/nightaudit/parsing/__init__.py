"""Parse tables of text into typed, validated fields. Formats are inferred per column, never per row."""

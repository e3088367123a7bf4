"""Render a run's summary as HTML, Markdown, terminal output and workbooks."""

"""Paths in the repository, so that no test depends on the depth of its own directory."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
STORED_WORKSPACES = ROOT / "tests/stored_workspaces"

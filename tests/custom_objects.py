"""The user-defined loss, layer and activation from the example in docs/losses.md."""

import re

from repository import DOCS

CUSTOM_NETWORK = {"layer": "mine:Gated", "activation": "mine:snake", "widths": [4]}


def write_example_module(root):
    """Write the manual's example to `root`/mine.py."""
    manual = (DOCS / "losses.md").read_text(encoding="utf-8")
    (root / "mine.py").write_text(re.search(r"```python\n(# mine\.py.*?)```", manual, re.DOTALL)[1])


def parse_settings(root, settings_class, value):
    """Validate `value` as `settings_class`, resolving modules and paths against the workspace `root`."""
    return settings_class.model_validate(value, context={"root": root})

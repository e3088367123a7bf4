"""The pages of the manual and their code blocks."""

import re

from repository import DOCS, ROOT

MANUAL_PAGES = {
    path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
}


def find_code_blocks(language):
    pattern = re.compile(rf"(?ms)^```{language}\n(.*?)^```")
    return [block for text in MANUAL_PAGES.values() for block in pattern.findall(text)]

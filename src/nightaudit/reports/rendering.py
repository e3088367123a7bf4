"""Render the Jinja templates.

Every value is escaped. The Content Security Policy allows only the page's inline style sheet and script.
"""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from nightaudit.reports import formatting
from nightaudit.reports.axes import Axis
from nightaudit.summary.outcome import format_count


def render_template(package: str, template: str, **context: Any) -> str:
    """Render `template` with the shared templates, styles and scripts, and those of `package`."""
    return _create_environment(package).get_template(template).render(context)


@cache
def _create_environment(package: str) -> Environment:
    packages = list(dict.fromkeys(["nightaudit.reports", package]))
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in packages]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    style, script = _concatenate_assets(packages, ".css"), _concatenate_assets(packages, ".js")
    policy = (
        f"default-src 'none'; style-src {_compute_csp_hash(style)}; script-src {_compute_csp_hash(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    template_globals: dict[str, Any] = environment.globals
    template_globals.update(
        style=style,
        script=script,
        policy=policy,
        Axis=Axis,
        formatting=formatting,
        MISSING=formatting.MISSING,
        zip=zip,
    )
    environment.filters.update(
        format_count=format_count,
        format_date=formatting.format_date,
        format_date_range=formatting.format_date_range,
        format_datetime=formatting.format_datetime,
        format_integer=formatting.format_integer,
        format_message=_format_message,
        format_money=formatting.format_money,
        format_number=formatting.format_number,
        format_percent=formatting.format_percent,
        format_score=formatting.format_score,
        format_short_date=formatting.format_short_date,
    )
    return environment


def _format_message(text: str) -> Markup:
    """Escape `text`, and wrap each nightaudit command that it quotes in a <code> element."""
    return Markup(re.sub(r"`(nightaudit [^`]*)`", r"<code>\1</code>", str(escape(text))))


def _concatenate_assets(packages: list[str], suffix: str) -> Markup:
    """Concatenate the files ending in `suffix` in each package's templates directory, in name order."""
    paths = [
        path for package in packages for path in sorted((files(package) / "templates").iterdir(), key=str)
    ]
    return Markup("".join(path.read_text(encoding="utf-8") for path in paths if path.name.endswith(suffix)))


def _compute_csp_hash(asset: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(asset.encode()).digest()).decode()}'"

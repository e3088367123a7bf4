"""Which settings differ between two backtests, and whether the replay used them at all."""

from collections.abc import Iterator

from nightaudit.settings import Settings
from nightaudit.settings.section import Section

_TABLES = {"", "detector", "detector.threshold", "prices"}
"""The tables that are compared key by key."""
_RULE_OF_KEY = {"review_cost": "cost"}


def describe_differences(first: Settings, second: Settings, ranked_by: list[str]) -> list[str]:
    """Return a sentence on each difference. Equal figures say nothing about a setting that was not in use."""
    rules: set[str] = {settings.detector.threshold.rule for settings in (first, second)}
    if rules & {"precision", "cost"}:
        rules.add("percentile")  # Both fall back to it without labels.
    has_network = any("network" in components for components in ranked_by)
    notes = [
        f"{key} differs, {_describe_use(key, rules, has_network)}."
        for key in _iter_differing_keys(first, second)
    ]
    return notes or ["The two files have the same settings."]


def _iter_differing_keys(first: object, second: object, path: str = "") -> Iterator[str]:
    if path in _TABLES:
        for name, value in vars(first).items():
            yield from _iter_differing_keys(value, getattr(second, name), f"{path}.{name}".lstrip("."))
    elif _get_content(first) != _get_content(second):
        yield path


def _get_content(value: object) -> object:
    """A setting may name the user's code, which lies beside its own settings file."""
    return value.compute_fingerprint() if isinstance(value, Section) else value


def _describe_use(key: str, rules: set[str], has_network: bool) -> str:
    match key.split("."):
        case ["detector", "ranker_loss" | "ranker_network"] if not has_network:
            return "but was not in use: without labels there is no network that learns from them"
        case ["detector", "ranker_loss" | "ranker_network"]:
            return 'and was in use. It changes only the component "network", so compare that'
        case ["detector", "threshold", name] if (rule := _RULE_OF_KEY.get(name, name)) not in (
            "rule",
            *rules,
        ):
            return f'but was not in use: it counts only with rule = "{rule}"'
        case ["detector", "threshold", _] | ["rules"]:
            return "and was in use. It changes what is raised, and no score"
        case ["detector", "loss" | "network" | "window"]:
            return 'and was in use. It shapes the autoencoder, which is part of the component "anomaly score"'
        case ["detector", *_] | ["timezone"]:
            return "and was in use"
        case ["prices", *_]:
            return "but was not in use: `nightaudit run prices` compares price models"
        case _:
            return "but was not in use: a backtest only scores the transactions and labels that are stored"

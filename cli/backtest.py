"""The `backtest` command."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Column, Table

from nightaudit.errors import UsageError
from nightaudit.workspace import Workspace

from .options import JsonOption, WorkspaceOption, err, out

if TYPE_CHECKING:
    from nightaudit.transactions.evaluation.backtest import Backtest

commands = typer.Typer()

_HEADING_AND_FORMAT_BY_METRIC = {
    "average_precision": ("average precision", ".3f"),
    "roc_auc": ("ROC AUC", ".3f"),
    "card_precision": ("card precision", ".3f"),
    "alerts": ("alerts", ","),
    "alerts_per_day": ("alerts per day", ",.1f"),
    "amount_alerted": ("amount alerted", ",.2f"),
    "frauds_caught": ("frauds caught", ","),
    "fraud_amount_caught": ("fraud amount caught", ",.2f"),
}


@commands.command("backtest")
def run_backtest(
    workspace_path: WorkspaceOption,
    start: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d"], help="The first day to evaluate.", show_default="up to four weeks back"
        ),
    ] = None,
    days: Annotated[int | None, typer.Option(min=1, help="Evaluate only this many days.")] = None,
    retrain_days: Annotated[int | None, typer.Option(min=1, help="The retraining interval, in days.")] = None,
    capacity: Annotated[int, typer.Option(min=1, help="Accounts that can be reviewed in a day.")] = 50,
    settings_path: Annotated[
        Path | None, typer.Option("--settings", help="Use this settings file, not the workspace's.")
    ] = None,
    against: Annotated[Path | None, typer.Option(help="A second settings file to compare with.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Train on the history before a day, and evaluate the ranking of later days. Nothing is changed."""
    from pydantic import TypeAdapter

    from nightaudit.settings import Settings
    from nightaudit.storage.ledger import open_ledger

    workspace = Workspace.find(workspace_path)
    paths = [settings_path or workspace.settings_file, *filter(None, [against])]
    names = [path.name for path in paths]
    names = names if len(set(names)) == len(names) else [str(path.resolve()) for path in paths]
    if len(set(names)) < len(names):
        raise UsageError(f"--against compares {names[0]} with itself. Give the path of a modified copy.")
    settings_by_name = {name: Settings.load(path) for name, path in zip(names, paths, strict=True)}

    from nightaudit.transactions.evaluation import backtest
    from nightaudit.transactions.evaluation.settings_comparison import describe_differences
    from nightaudit.transactions.review.rule_backtest import add_rule_results
    from nightaudit.transactions.stored_datasets import choose_backtest_start, open_backtest_dataset

    results: dict[str, Backtest] = {}
    with open_ledger(workspace) as ledger:
        for name, settings in settings_by_name.items():
            first_day = start.date() if start else choose_backtest_start(ledger, settings.timezone)
            err.print(f"Replaying from {first_day} with {name}")
            dataset, start_time = open_backtest_dataset(ledger, settings, first_day, days)
            result = backtest.run_backtest(dataset, settings.detector, start_time, retrain_days, capacity)
            results[name] = add_rule_results(result, ledger, settings, first_day, days)
    if against:
        base_name, other_name = names
        ranked_by = results[base_name].ranked_by + results[other_name].ranked_by
        notes = results[other_name].notes + describe_differences(
            settings_by_name[base_name], settings_by_name[other_name], ranked_by
        )
        results[other_name] = results[other_name].model_copy(update={"notes": notes})
    if as_json:
        typer.echo(TypeAdapter(dict[str, backtest.Backtest]).dump_json(results, indent=2))
    else:
        _print_results(results)


def _print_results(results: dict[str, Backtest]) -> None:
    from nightaudit.summary.outcome import format_count

    first_result = next(iter(results.values()))
    frauds = f"{format_count(first_result.frauds, 'fraud')} worth {first_result.fraud_amount:,.2f}"
    labels = f"; {first_result.judged:,} have mature labels, with {frauds}" if first_result.judged else ""
    out.print(
        f"{first_result.transactions:,} transactions in {format_count(first_result.days, 'day')}{labels}.\n"
    )
    rankings = {name: result.rankings[0] for name, result in results.items()}
    # The baselines get the same number of alerts, so they differ only in metrics that need labels.
    rankings |= {
        baseline.name: baseline
        for baseline in first_result.rankings[1:]
        if baseline.average_precision is not None
    }
    rows = {
        heading: [_format_cell(getattr(ranking, metric), format_spec) for ranking in rankings.values()]
        for metric, (heading, format_spec) in _HEADING_AND_FORMAT_BY_METRIC.items()
        if any(getattr(ranking, metric) is not None for ranking in rankings.values())
    }
    _print_table(list(rankings), rows)
    _print_components(results)
    for name, result in results.items():
        if result.rules:
            _print_rules(name, result)
    for name, result in results.items():
        if result.retrains:
            out.print(f"{name}: {result.promotions} of {result.retrains} retrained models were promoted.")
        for ranker in dict.fromkeys(result.ranked_by):
            out.print(f"{name} ranked by {ranker}.")
    for note in dict.fromkeys(note for result in results.values() for note in result.notes):
        out.print(note)


def _print_components(results: dict[str, Backtest]) -> None:
    rows: dict[str, list[str]] = {}
    for column, result in enumerate(results.values()):
        for component in result.components:
            spread = f" ({component.lowest:.3f} to {component.highest:.3f})" * (
                component.lowest < component.highest
            )
            rows.setdefault(component.name, [""] * len(results))[column] = (
                f"{component.average_precision:.3f}{spread}"
            )
    if len(rows) > 1:
        out.print("Average precision of each component, and its range over members with different seeds:")
        _print_table(list(results), rows)


def _print_rules(name: str, result: Backtest) -> None:
    from nightaudit.reports.formatting import (
        format_integer,
        format_money,
        format_percent,
        replace_control_characters,
    )

    headings = ["hits", "amount", "judged", "frauds", "precision"]
    column_count = len(headings) if any(rule.judged for rule in result.rules) else 2
    rows = {}
    for rule in result.rules:
        cells = [
            format_integer(rule.hits),
            format_money(rule.amount),
            format_integer(rule.judged),
            format_integer(rule.frauds),
        ]
        rows[replace_control_characters(rule.name)] = [*cells, format_percent(rule.precision)][:column_count]
    out.print(f"The rules of {name}:")
    _print_table(headings[:column_count], rows)


def _format_cell(value: float | None, format_spec: str) -> str:
    from nightaudit.reports.formatting import MISSING

    return MISSING if value is None else format(value, format_spec)


def _print_table(headings: list[str], rows: dict[str, list[str]]) -> None:
    table = Table("", *(Column(heading, justify="right") for heading in headings), box=None)
    for name, cells in rows.items():
        table.add_row(name, *cells)
    out.print(table)
    out.print()

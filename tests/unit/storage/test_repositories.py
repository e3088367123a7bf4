"""Only the repositories contain the ledger's SQL."""

import ast
import re

import pytest
from repository import ROOT

SOURCE_DIRECTORIES = ["src", "cli", "deployments", "flows", "schemas", "tasks"]
REPOSITORIES = {
    *(f"src/nightaudit/storage/{name}.py" for name in ("bundles", "inputs", "ledger", "migrations", "run")),
    *(
        f"src/nightaudit/transactions/history/{name}.py"
        for name in ("alerts", "batches", "ids", "labels", "transactions")
    ),
}
SQL_PATTERN = re.compile(
    r"\b(SELECT |UPDATE \w+ SET |DELETE FROM |(INSERT|REPLACE)( OR \w+)? INTO |PRAGMA "
    r"|FROM \w+ (WHERE|ORDER))"
)
SQL_ATTRIBUTES = {
    *("connection", "execute", "fetch_column", "fetch_records"),
    *("insert", "insert_columns", "insert_rows"),
}


def find_sql_lines(source, *, check_strings=True):
    """Return the lines of `source` that have an SQL string or use one of the ledger's SQL methods."""
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    lines = set()
    for node in nodes:
        match node:
            case ast.Constant(value=str(text)) if check_strings and node not in docstrings:
                if SQL_PATTERN.search(text):
                    lines.add(node.lineno)
            case ast.Attribute(value=ast.Name(id="ledger") | ast.Attribute(attr="ledger"), attr=attribute):
                if attribute in SQL_ATTRIBUTES:
                    lines.add(node.lineno)
    return sorted(lines)


def test_sql_appears_only_in_the_repositories():
    modules_with_sql = set()
    for directory in SOURCE_DIRECTORIES:
        for path in (ROOT / directory).rglob("*.py"):
            name = path.relative_to(ROOT).as_posix()
            # The strings in sources/ may be queries for users' databases.
            check_strings = not name.startswith("src/nightaudit/sources/")
            if find_sql_lines(path.read_text(encoding="utf-8"), check_strings=check_strings):
                modules_with_sql.add(name)
    assert modules_with_sql == REPOSITORIES


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('query = "SELECT key FROM alerts"', [1]),
        ('query = f"UPDATE alerts SET {column} = ?"', [1]),
        ('run.ledger.insert("nights", run=name)', [1]),
        ("pd.read_sql(query, ledger.connection)", [1]),
        ('message = "Select a file from the inbox"', []),
        ('"""The SELECT statement of a source."""', []),
        ("ledger.list_runs()", []),
    ],
)
def test_sql_detection_finds_statements_and_ledger_calls(source, expected):
    assert find_sql_lines(source) == expected

"""Query a database through SQLAlchemy for the rows from the start of the cursor's window onwards."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, NoSuchModuleError

from nightaudit.parsing.cells import format_for_message
from nightaudit.sources.cursor import (
    CursorState,
    compute_window_start,
    get_cursor_kind,
    get_cursor_upper_bound,
)
from nightaudit.sources.source import Source

CHUNK_ROWS = 20_000
LARGE_WINDOW_ROWS = 100_000
"""A larger window, as after a bulk load, is reread only if its row count or end position has changed."""

NUMERIC_CURSOR_LAG_ROWS = 100
"""A numeric cursor lags by this many rows, so that an outlier value does not hide all later rows."""
# SQL Server and Oracle have no TRUE, and SQLAlchemy's substitute is not a valid condition there.
_SQL_TRUE = sa.literal_column("1") == sa.literal_column("1")
_SNAPSHOT = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
_SETUP_STATEMENTS = {
    "postgresql": f"{_SNAPSHOT}; SET LOCAL DateStyle = ISO",
    **dict.fromkeys(("mysql", "mariadb"), _SNAPSHOT),
    "oracle": "SET TRANSACTION READ ONLY",
    "sqlite": "PRAGMA query_only = ON",
}


@dataclass(frozen=True)
class Chunk:
    column_names: list[str]
    cursor_column: str
    end_state: CursorState
    rows: Sequence[Sequence[Any]]
    """Each row ends with an extra flag: whether it is in the next run's window."""


def stream_query(source: Source, cursor_state: CursorState) -> Generator[Chunk | None]:
    """Yield None once connected, and then chunks of rows in cursor order."""
    with _open_connection(source) as connection:
        yield None
        if statement := _SETUP_STATEMENTS.get(connection.dialect.name):
            connection.exec_driver_sql(statement)
        yield from _iter_chunks(connection, source, cursor_state)


@contextmanager
def _open_connection(source: Source) -> Iterator[sa.Connection]:
    engine = _create_engine(source)
    try:
        connection = engine.connect()
    except DBAPIError as error:
        raise source.make_connection_error(error.orig) from None
    try:
        with connection:
            yield connection
    except DBAPIError as error:
        if error.connection_invalidated:
            raise source.make_connection_error(error.orig) from None
        remedy = f"Correct {source.describe_setting('query')}. It must be one SELECT that this user may run."
        raise source.make_error("its query failed", remedy, error.orig) from None


def _create_engine(source: Source) -> sa.Engine:
    try:
        url = sa.make_url(source.address)
    except ArgumentError, ValueError:
        url = None
    if url is None or "@" in (url.host or ""):
        url_format = "postgresql://USER:PASSWORD@HOST/DATABASE, with %40 for an @ in the password"
        raise source.make_error(
            "its address is not a database URL",
            f"For {source.describe_setting('database')}, use {url_format}.",
        )
    if url.drivername == "postgres":  # As psql and hosting services write it.
        url = url.set(drivername="postgresql")
    if url.get_backend_name() == "sqlite" and "uri" not in url.query:
        url = url.set(database=str(file := source.root / (url.database or "")))
        if not file.is_file():  # SQLite would create it.
            raise source.make_connection_error(f"there is no readable file {file}")
    try:
        return sa.create_engine(url, poolclass=sa.NullPool)
    except (ImportError, NoSuchModuleError) as error:
        extra = "postgres" if url.drivername in ("postgresql", "postgresql+psycopg") else None
        raise source.make_driver_error(error, extra) from None


def _iter_chunks(connection: sa.Connection, source: Source, cursor_state: CursorState) -> Iterator[Chunk]:
    # A colon would start a bind parameter, and a trailing comment would hide the closing parenthesis.
    query = source.settings.query.rstrip("; \t\r\n").replace(":", r"\:")
    subquery = sa.text(f"(\n{query}\n) source")

    def build_select(*columns: Any) -> sa.Select[*tuple[Any, ...]]:
        return sa.select(*columns).select_from(subquery)

    all_columns, reread = sa.literal_column("source.*"), source.settings.reread
    column_names = list(connection.execute(build_select(all_columns).where(~_SQL_TRUE)).keys())
    cursor = _find_cursor_column(column_names, source)
    end_state = _query_end_state(connection, build_select(cursor), cursor, source)
    window_start = (
        compute_window_start(end_state.kind, end_state.position, reread) if end_state.kind else None
    )
    in_next_window = _SQL_TRUE if window_start is None else sa.or_(cursor >= window_start, cursor.is_(None))
    in_read_range = cursor.is_not(None)
    # A cursor that has moved back before the previous window means that the table was rebuilt.
    if end_state.kind and end_state.kind == cursor_state.kind:
        previous_start: Any = compute_window_start(cursor_state.kind, cursor_state.position, reread)
        if compute_window_start(end_state.kind, end_state.position, 0) >= previous_start:
            in_read_range = cursor >= previous_start
    previous_count = len(cursor_state.row_hashes)
    may_be_unchanged = previous_count > LARGE_WINDOW_ROWS and end_state.position == cursor_state.position
    if may_be_unchanged and end_state.kind == "number":
        may_be_unchanged = str(connection.scalar(build_select(sa.func.max(cursor)))) == end_state.position
    count_query = build_select(sa.func.count()).where(in_next_window)
    if may_be_unchanged and connection.scalar(count_query) == previous_count:
        return
    if connection.dialect.driver == "psycopg":
        _register_text_loaders(connection)
    # Two queries, because one sorted query for both conditions would scan the whole index.
    for condition in cursor.is_(None), in_read_range:
        statement = (
            build_select(all_columns, sa.case((in_next_window, 1), else_=0)).where(condition).order_by(cursor)
        )
        result = connection.execute(statement.execution_options(yield_per=CHUNK_ROWS))
        for rows in result.partitions():
            yield Chunk(column_names, cursor.name, end_state, rows)


def _register_text_loaders(connection: sa.Connection) -> None:
    """Load these PostgreSQL types as text.

    Converting them to objects would dominate the running time, and fails on the date 'infinity'.
    """
    from psycopg.types.string import TextLoader

    for name in "timestamptz", "timestamp", "date", "uuid", "json", "jsonb":
        connection.connection.adapters.register_loader(name, TextLoader)


def _find_cursor_column(names: list[str], source: Source) -> sa.ColumnClause[Any]:
    configured_name = source.settings.cursor
    candidates = (
        [configured_name]
        if configured_name in names
        else [name for name in names if name.lower() == configured_name.lower()]
    )
    if not candidates:
        raise source.make_error(
            f'its query returns no column "{format_for_message(configured_name)}"',
            f"Its columns are {format_for_message(', '.join(names), 600)}.\n"
            f"Select that column, or change {source.describe_setting('cursor')}.",
        )
    return sa.column(candidates[0])


def _query_end_state(
    connection: sa.Connection,
    cursor_query: sa.Select[*tuple[Any, ...]],
    cursor: sa.ColumnClause[Any],
    source: Source,
) -> CursorState:
    """Return the cursor position to save after this read, ignoring future times and outlier numbers."""
    max_query = cursor_query.with_only_columns(sa.func.max(cursor))
    value = connection.scalar(max_query)
    if value is not None and not get_cursor_kind(value):
        raise source.make_error(
            f'its cursor "{format_for_message(cursor.name)}" holds neither times nor numbers',
            f"Set {source.describe_setting('cursor')} to a column "
            "that increases as rows are added or changed.",
        )
    if value is not None and (upper_bound := get_cursor_upper_bound(get_cursor_kind(value))):
        value = connection.scalar(max_query.where(cursor <= upper_bound))
    elif value is not None:
        top_rows_query = (
            cursor_query.where(cursor.is_not(None)).order_by(cursor.desc()).limit(NUMERIC_CURSOR_LAG_ROWS)
        )
        value = connection.scalars(top_rows_query).all()[-1]
    return CursorState(get_cursor_kind(value), str(value))

import pytest

from nightaudit.errors import UsageError
from nightaudit.settings import Settings

QUERY = 'query = "SELECT 1"\ncursor = "n"'


def load_settings(tmp_path, text):
    (tmp_path / "nightaudit.toml").write_text(text)
    return Settings.load(tmp_path / "nightaudit.toml")


@pytest.mark.parametrize("table", ["transactions.sources.core", "labels", "prices.sources.more"])
@pytest.mark.parametrize(
    "keys",
    [
        f'database = "postgresql://audit:hush@db/core"\n{QUERY}',
        f'database = "postgresql://audit:hu/s@h:hush@db/core"\n{QUERY}',
        f'database = "postgresql://audit@example.com:hush@db/core"\n{QUERY}',
        f'database = "postgresql://db/core?user=audit&password=hush"\n{QUERY}',
        f'database = "mssql+pyodbc:///?odbc_connect=DSN%3Dcore%3BPWD%3Dhush"\n{QUERY}',
        'url = "simplecache::sftp://audit:hush@files/exports"',
        'url = "https://files/exports?sv=1&sig=hush"',
    ],
)
def test_a_password_is_an_error_that_does_not_repeat_it(tmp_path, table, keys):
    with pytest.raises(UsageError, match="environment variable") as error:
        load_settings(tmp_path, f"[{table}]\n{keys}")
    assert "hush" not in str(error.value)


@pytest.mark.parametrize("url", ["sftp://audit@files:22/a", "s3://risk/api_key=1/a@b", "${LAKE}", "../lake"])
def test_a_url_without_a_password_is_accepted(tmp_path, url):
    assert load_settings(tmp_path, f'[prices]\nurl = "{url}"').prices.locations["default"].url == url


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[labels]\ndatabase = "$A"\nquery = "SELECT 1"', "set cursor too"),
        (f'[labels]\nurl = "a"\ndatabase = "$A"\n{QUERY}', "either database or url"),
        ('[transactions.sources.core]\ndecimal = ","', "set files, database or url"),
        ('[transactions.sources."a/b"]\nurl = "a"', "letters, digits"),
    ],
)
def test_an_incomplete_source_is_an_error(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        load_settings(tmp_path, text)


def test_a_fetched_file_belongs_to_its_source_even_if_another_pattern_matches(tmp_path):
    text = '[transactions.sources]\nbank.files = "*.csv"\nlake.url = "a"'
    resolve_source = load_settings(tmp_path, text).transactions.resolve_source
    assert [resolve_source(name)[0] for name in ("lake@a.csv", "a.csv", "a.xlsx")] == [
        "lake",
        "bank",
        "default",
    ]

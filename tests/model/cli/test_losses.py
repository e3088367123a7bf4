import pytest
from typer.testing import CliRunner

from nightaudit.cli.app import app
from nightaudit.settings.loss_catalogue import CATALOGUE

USER_LOSSES_SOURCE = """
from keras import ops

def power(y, p, exponent=4):
    return ops.abs(y - p) ** exponent

def root(y, p):
    return ops.sqrt(ops.mean(ops.square(y - p)))

def stopped(y, p):
    return ops.stop_gradient(ops.square(y - p))

def broken(y, p):
    return y.no_such_thing
"""


@pytest.fixture
def invoke_losses(tmp_path):
    (tmp_path / "mine.py").write_text(USER_LOSSES_SOURCE)
    return lambda arguments: CliRunner().invoke(
        app, ["losses", "--workspace", str(tmp_path), *arguments.split()]
    )


def test_the_list_shows_every_formula(invoke_losses):
    output = invoke_losses("").stdout
    assert all(name in output and spec.formula in output for name, spec in CATALOGUE.items())


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("huber --set delta=2", "agrees with finite differences"),
        ("stop_gradient", "on purpose"),
        ("mine:power --set exponent=2 --for reconstruction", "agrees with finite differences"),
    ],
)
def test_a_valid_loss_passes_the_check(invoke_losses, arguments, expected):
    result = invoke_losses(arguments)
    assert result.exit_code == 0
    assert expected in result.stdout


@pytest.mark.parametrize(
    ("arguments", "exit_code", "expected"),
    [
        ("mine:root", 1, "NaN"),
        ("mine:stopped", 1, "would not follow"),
        ("mine:broken", 1, "no_such_thing"),
        ("mine:power --set base=2", 2, "base"),
        ("huber --set delta", 2, "has no value"),
        ("hubert", 2, "is not a loss"),
    ],
)
def test_a_faulty_loss_fails_with_its_cause(invoke_losses, arguments, exit_code, expected):
    error = invoke_losses(arguments).exception
    assert error.exit_code == exit_code
    assert expected in str(error)

import shutil

import pytest

from nightaudit.errors import UsageError
from nightaudit.settings import Settings


def load_settings(root, text):
    (root / "nightaudit.toml").write_text(text)
    return Settings.load(root / "nightaudit.toml")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('loss = "huber"', "huber"),
        ('loss = { name = "huber" }', "huber"),
        ('loss = { name = "huber", delta = 2.0 }', {"name": "huber", "delta": 2.0}),
        ('loss = { name = "mse", debug = true }', {"name": "mse", "debug": True}),
        ('network = "square"', "square"),
    ],
)
def test_a_component_is_serialized_in_its_shortest_form(tmp_path, line, expected):
    assert load_settings(tmp_path, f"[prices]\n{line}").prices.model_dump()[line.split()[0]] == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('prices.loss = "hubert"', '"hubert" is not a loss. Choose from mse'),
        ('prices.loss = "dice"', "dice is not supported by this model. Choose from mse, rmse"),
        ('detector.ranker_loss = "mse"', "Choose from binary_crossentropy, amount_weighted, dice"),
        ('prices.loss = { name = "huber", detla = 2 }', "no parameter detla; it takes delta"),
        ('prices.loss = { name = "huber", delta = -1 }', "delta of huber"),
        ('prices.loss = "external_model"', "path of external_model"),
        ('prices.loss = { name = "external_model", path = "f.keras" }', "there is no file .*f.keras"),
        ('prices.loss = "nowhere:loss"', "there is no .*nowhere.py"),
        ('prices.network = "big"', '"big" is not a preset'),
        ('prices.network = "lstm"', "lstm needs sequences"),
        ('prices.network = { activation = "rellu" }', '"rellu" is not one of'),
        ("prices.network = { widths = [8], dropout = [0.1, 0.2] }", "2 rates for 1 widths"),
    ],
)
def test_an_invalid_component_is_rejected_with_the_valid_choices(tmp_path, line, message):
    with pytest.raises(UsageError, match=message):
        load_settings(tmp_path, line)


def test_omitted_keys_keep_the_defaults_or_the_presets_values(tmp_path):
    default = Settings().prices.network
    assert (
        load_settings(tmp_path, "prices.network.activation = 'abs'").prices.network.widths == default.widths
    )
    changed = load_settings(tmp_path, "prices.network = { preset = 'abs', dropout = 0.1 }").prices.network
    assert (changed.widths, changed.dropout_rates) == ((512, 256), (0.1, 0.1))


@pytest.mark.parametrize(
    ("loss", "file"),
    [('"mine:loss"', "mine.py"), ('{ name = "external_model", path = "f.keras" }', "f.keras")],
)
def test_the_fingerprint_depends_on_a_files_content_and_not_its_path(tmp_path, loss, file):
    original_root, moved_root, line = (
        tmp_path / "original_root",
        tmp_path / "moved_root",
        f"prices.loss = {loss}",
    )
    original_root.mkdir()
    (original_root / file).write_text("raise SystemError('reading the settings runs nothing')")
    fingerprint = load_settings(original_root, line).prices.compute_fingerprint()
    shutil.move(original_root, moved_root)
    assert load_settings(moved_root, line).prices.compute_fingerprint() == fingerprint
    (moved_root / file).write_text("changed")
    assert load_settings(moved_root, line).prices.compute_fingerprint() != fingerprint

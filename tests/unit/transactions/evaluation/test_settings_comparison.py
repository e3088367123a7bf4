import tomllib

import pytest

from nightaudit.settings import Settings
from nightaudit.transactions.evaluation.settings_comparison import describe_differences

WITHOUT_LABELS, WITH_LABELS = ["anomaly score"], ["anomaly score", "network 40%, trees 40%, linear 20%"]


@pytest.mark.parametrize(
    ("change", "ranked_by", "is_used"),
    [
        ('detector.ranker_loss = "dice"', WITH_LABELS, True),
        ('detector.ranker_loss = "dice"', WITHOUT_LABELS, False),
        ("detector.ranker_network = { widths = [8] }", WITHOUT_LABELS, False),
        ('detector.loss = "mse"', WITHOUT_LABELS, True),
        ("detector.threshold.percentile = 99", WITH_LABELS, True),
        ("detector.threshold.alerts_per_day = 9", WITH_LABELS, False),
        ("detector.threshold.review_cost = 9", WITH_LABELS, False),
        ('prices.loss = "huber"', WITH_LABELS, False),
    ],
)
def test_a_differing_setting_is_named_with_whether_it_was_in_use(change, ranked_by, is_used):
    [note] = describe_differences(Settings(), Settings.model_validate(tomllib.loads(change)), ranked_by)
    assert note.startswith(
        f"{change.split()[0]} differs, {'and was in' if is_used else 'but was not in'} use"
    )


def test_a_copy_in_another_directory_has_the_same_settings(tmp_path):
    copies = []
    for directory in tmp_path / "first", tmp_path / "second":
        directory.mkdir()
        (directory / "nightaudit.toml").write_text('[detector]\nloss = "mse"\nseed = 0')
        copies.append(Settings.load(directory / "nightaudit.toml"))
    assert describe_differences(*copies, WITH_LABELS) == ["The two files have the same settings."]

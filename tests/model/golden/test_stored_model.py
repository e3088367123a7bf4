"""The model in the stored format-3 workspace gives the scores and reasons that it gave when recorded."""

from pathlib import Path

import pandas as pd
import pytest
from golden_files import assert_matches_golden
from ingestion import run_ingestion

from nightaudit.storage.run import begin_run
from nightaudit.transactions.batch_scoring import score_rows
from nightaudit.transactions.stored_datasets import open_scoring_dataset
from nightaudit.transactions.stored_model import load_current_model
from nightaudit.workers import Workers


@pytest.fixture(scope="module")
def scores(unpack):
    """The results for the archive's next file, indexed by transaction id."""
    workspace = unpack("format-3")
    next_file = workspace.root.parent / "given/next.csv"
    run_ingestion(workspace, {"next.csv": next_file.read_text(encoding="utf-8")})
    with begin_run(workspace.root, "transactions") as run:
        model = load_current_model(run.ledger, run.settings.detector)
        plan = model.manifest.create_feature_set()
        dataset, selection = open_scoring_dataset(run.ledger, "UTC", plan.lookback_days, Workers())
        results = score_rows(dataset, selection, plan, model.score_features)
        return pd.concat(results.iter_frames(["transaction_id"])).set_index("transaction_id")


def test_scores_are_unchanged(scores):
    actual = scores["score"].round(5).to_dict()
    assert_matches_golden(Path(__file__).with_name("scores.json"), actual, tolerance=1e-3)


def test_alerts_and_their_reasons_are_unchanged(scores):
    assert scores["alert"].any()
    actual = scores.loc[scores["alert"], "reasons"].to_dict()
    assert_matches_golden(Path(__file__).with_name("alerts.json"), actual)

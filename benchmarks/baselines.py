"""The baselines that speed.py compares nightaudit with. Each runs in its own process.

python benchmarks/baselines.py floor | models | plain FILE
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import nightaudit  # noqa: F401  Switches Prefect's telemetry off.


def run_empty_flow() -> None:
    """Import TensorFlow, and run an empty flow on Prefect's own temporary server."""
    os.environ.update(
        PREFECT_HOME=str(Path("prefect").resolve()), PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS="120"
    )
    import tensorflow  # noqa: F401
    from prefect import flow

    flow(lambda: None, name="empty")()


def run_plain_script(file: str) -> None:
    """Do the same job in pandas and scikit-learn, with no validation, history, reasons or report."""
    import numpy as np
    import pandas as pd
    from sklearn.ensemble import IsolationForest

    rows = pd.read_csv(file, parse_dates=["timestamp"]).sort_values("timestamp")
    account = rows.groupby("account_id")
    mean_amount = (account["amount"].cumsum() - rows["amount"]) / account.cumcount().clip(lower=1)
    features = pd.DataFrame(
        {
            "amount": rows["amount"],
            "ratio": rows["amount"] / (mean_amount.abs() + 1),
            "gap": np.log1p(account["timestamp"].diff().dt.total_seconds().fillna(1e6)),
            "hour": rows["timestamp"].dt.hour,
            "type": pd.factorize(rows["type"])[0],
        }
    )
    rows["score"] = -IsolationForest(random_state=0).fit(features).score_samples(features)
    rows[["transaction_id", "score"]].to_parquet("plain.parquet")
    rows[rows["score"] > rows["score"].quantile(0.995)].to_csv("plain.csv")


def measure_window_rates() -> None:
    """Write windows per second to rates.json. Only nightaudit's training time includes graph tracing."""
    import numpy as np
    import tutorials

    from nightaudit.demo.transactions import generate_transactions
    from nightaudit.settings.detector import DetectorSettings
    from nightaudit.transactions.model.autoencoder import Autoencoder
    from nightaudit.transactions.model.frames import FrameData
    from nightaudit.transactions.model.hyperparameters import Hyperparameters
    from nightaudit.transactions.model.training_set import TrainingSet

    def measure_seconds(function: Callable[[], object]) -> float:
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    sequences = np.tile(tutorials.generate_sequences()[0].x, (10, 1, 1))
    tutorial_model = tutorials.build_tutorial_autoencoder()
    tutorials.fit_tutorial_model(tutorial_model, sequences[:100], epochs=1)
    tutorials.compute_tutorial_errors(tutorial_model, sequences[:100])
    rates = {
        "tutorial training": 0.9
        * len(sequences)
        / measure_seconds(lambda: tutorials.fit_tutorial_model(tutorial_model, sequences, epochs=1)),
        "tutorial scoring": len(sequences)
        / measure_seconds(lambda: tutorials.compute_tutorial_errors(tutorial_model, sequences)),
    }

    settings, parameters = DetectorSettings(), Hyperparameters()
    source = FrameData.from_frames([generate_transactions(5000, 50, seed=11).drop(columns="is_fraud")])
    data = TrainingSet.from_source(source, settings, parameters)
    autoencoder, _ = Autoencoder.fit(data, settings, parameters)
    window_count = parameters.autoencoder_epochs * parameters.autoencoder_rows
    rates["training"] = window_count / measure_seconds(lambda: Autoencoder.fit(data, settings, parameters))
    rates["scoring"] = len(data.features) / measure_seconds(lambda: autoencoder.compute_errors(data.features))
    Path("rates.json").write_text(json.dumps(rates))


if __name__ == "__main__":
    commands = {"floor": run_empty_flow, "models": measure_window_rates, "plain": run_plain_script}
    commands[sys.argv[1]](*sys.argv[2:])

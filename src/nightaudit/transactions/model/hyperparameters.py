"""Every tuned value of the detector. One set serves all data, and each model stores the set that it used."""

from nightaudit.summary import Record

ParameterValue = int | float | bool


class Hyperparameters(Record):
    # The training set.
    min_rows: int = 200
    min_days: int = 14
    """`training_rows` never shortens the training period below this many days."""
    sample_rows: int = 120_000
    """The number of rows drawn at random. Frauds and verdicts come on top."""
    priority_rows: int = 15_000
    """The maximum number of frauds and verdicts."""
    negative_rows: int = 40_000
    """The number of other rows that the rankers learn from."""
    fold_count: int = 3
    blocks_per_fold: int = 10
    """A fold consists of blocks of consecutive rows, so that a burst of frauds stays within one fold."""
    min_cases: int = 10
    """The fewest fraud cases from which a probability or a precision is estimated."""

    # The autoencoder.
    autoencoder_rows: int = 24_000
    autoencoder_epochs: int = 3
    autoencoder_learning_rate: float = 0.01
    masked_steps: int = 3
    """The autoencoder must predict the amounts of this many latest steps without seeing them."""
    step_decay: float = 0.5
    """The weight of a step of the sequence relative to the next."""
    type_loss_weight: float = 0.1
    column_dropout: float = 0.5
    max_predicted_z_score: float = 2
    column_separation_limits: tuple[float, float] = (0.7, 5)
    column_separation_power: float = 6

    # The anomaly score.
    anomaly_weights: dict[str, float] = {
        "amount/size/log_amount": 1,
        "account/amount/to_mean": 1,
        "account/daily_amount/to_usual": 1,
        "account/velocity/count_1h": 1,
        "account/velocity/count_24h": 1,
        "account/retries/surge": 1,
        "account/known_frauds/count": 1,
        "counterparty/account_weekly_amount/to_usual": 1,
        "counterparty/volume/amount_24h": 1,
        "counterparty/accounts/excess": 1,
        "counterparty/accounts/small_amount_excess": 1,
        "counterparty/account_use/rarity": 1,
        "counterparty/novelty/rarity": 1,
        "counterparty/known_frauds/share": 1,
        "identifier/accounts/excess": 1,
        "identifier/known_frauds/share": 1,
        "categories/rarity": 1,
        "pattern/log_odds": 2,
        "autoencoder/sequence": 1,
        "autoencoder/columns": 1,
    }
    """The terms of the anomaly score. "identifier" stands for the highest of all identifier columns."""
    tail_quantiles: tuple[float, float] = (0.85, 0.98)
    """An exponential tail is fitted between these quantiles, and extrapolated beyond them."""
    min_tail_width: float = 0.2
    max_surprise: float = 40
    """Beyond this a surprise grows logarithmically."""
    surprise_power: float = 1.3
    """Above 1, so that one extreme term counts for more than several moderate ones."""
    separation_limits: tuple[float, float] = (0.7, 2)
    outlier_score: float = 7
    """Unlabelled rows above this anomaly score are presumed frauds, and do not raise the threshold."""
    burst_share: float = 0.02

    # The rankers.
    unreviewed_weight: float = 0.1
    """The weight, as a legitimate row, of a row that nobody reviewed."""
    prior_frauds: float = 5
    """The total weight with which the most anomalous unreviewed rows count as frauds."""
    prior_share: float = 0.005
    linear_penalty: float = 300
    linear_cases: float = 60
    """With this many fraud cases, the linear ranker has half of the score. It has less with more."""
    cleared_case_weight: float = 0.2
    """How much of a fraud case a cleared alert counts for in that number."""
    ranker_shares: dict[str, float] = {"network": 1, "trees": 3, "random trees": 1}
    members_per_fold: int = 2
    network_rows: int = 20_000
    """The network learns from this many of the legitimate rows."""
    input_dropout: float = 0.3
    network_epochs: int = 8
    network_batches: int = 60
    network_learning_rate: float = 0.005
    network_weight_decay: float = 0.1
    min_value_share: float = 0.003
    """The network gets an indicator for each value of a text column that is at least this frequent."""
    tree_parameters: dict[str, dict[str, ParameterValue]] = {
        "trees": {"num_iterations": 150, "max_depth": 5, "feature_fraction": 0.2, "lambda_l2": 10},
        "random trees": {
            "num_iterations": 150,
            "max_depth": 7,
            "feature_fraction": 0.4,
            "lambda_l2": 2.5,
            "extra_trees": True,
        },
    }
    fraud_rate_trees: tuple[str, ...] = ("trees",)
    """The tree rankers that get each value's fraud rate as an input."""
    tree_learning_rate: float = 0.06
    novel_fraud_offset: float = -16
    """The log odds of a kind of fraud that no label has shown yet, less the anomaly score."""
    novel_fraud_slope: float = 0.05
    """The slope of those log odds once they exceed the observed log odds of outliers."""

    # Calibration and the threshold.
    oldest_calibration_weight: float = 0.1
    """The weight of the oldest labelled row relative to the newest."""
    min_threshold_rows: int = 4000
    """The threshold rests on the newer half of the validation rows, or on this many if that is more."""

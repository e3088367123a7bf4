"""Train a Siamese encoder with the contrastive loss to predict whether two windows are from one account.

python examples/siamese.py
"""

import numpy as np
from sklearn.metrics import roc_auc_score

from nightaudit.models import losses, networks, training
from nightaudit.settings.network import NetworkSettings

# Imported after nightaudit, which suppresses TensorFlow's startup logging.
import keras  # isort: skip

WINDOW_SHAPE = (6, 3)


def generate_pairs(pair_count: int, seed: int) -> training.Dataset:
    """Return pairs of windows, labeled true if both are from the same synthetic account.

    Each account has its own mean in the first two features. The third feature is high-variance noise.
    """
    rng = np.random.default_rng(seed)
    left_means, other_means = rng.normal(size=(2, pair_count, 1, 3)) * [1, 1, 0]
    is_same_account = rng.random((pair_count, 1)) < 0.5
    right_means = np.where(is_same_account[..., None], left_means, other_means)
    windows = [
        means + rng.normal(size=(pair_count, *WINDOW_SHAPE)) * [0.4, 0.4, 4]
        for means in (left_means, right_means)
    ]
    return training.Dataset(windows, is_same_account)


def build_siamese_model() -> keras.Model:
    """Return a model that computes the Euclidean distance between the embeddings of two windows."""
    window, left, right = (keras.Input(WINDOW_SHAPE) for _ in range(3))
    settings = NetworkSettings(layer="lstm", widths=(16,), activation="tanh")
    encoder = keras.Model(window, networks.build_encoder(window, None, settings))
    squared_distance = keras.ops.sum(keras.ops.square(encoder(left) - encoder(right)), axis=-1, keepdims=True)
    # The gradient of the square root is infinite at 0.
    return keras.Model([left, right], keras.ops.sqrt(squared_distance + 1e-9))


def main() -> tuple[float, float]:
    """Return the ROC AUC on new accounts, before and after training."""
    training.set_seed(0)
    model, test = build_siamese_model(), generate_pairs(1000, seed=1)
    untrained_auc = roc_auc_score(test.y, -training.predict_outputs(model, test.x))
    loss = losses.get("contrastive")
    training.fit_model(
        model, loss, generate_pairs(4000, seed=0), epochs=5, batch_size=128, learning_rate=0.01
    )
    return untrained_auc, roc_auc_score(test.y, -training.predict_outputs(model, test.x))


if __name__ == "__main__":
    print("ROC AUC on new accounts: {:.2f} untrained, {:.2f} trained".format(*main()))

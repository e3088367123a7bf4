"""The training loop and the inference function that all Keras models use."""

import math
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import tree

from nightaudit.errors import TrainingFailedError

# The graphs are small: optimizing one takes a third of a short training run and makes no step faster.
tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})

Arrays = Any
"""An array, or a list or dict of arrays, with the structure of the model's inputs or outputs."""


@dataclass(frozen=True)
class Dataset:
    x: Arrays
    y: Arrays
    sample_weight: Arrays = None
    """Per row or per time step, with one array for each model output. Padding has weight 0."""

    def __len__(self) -> int:
        return len(tree.flatten(self.x)[0])


@dataclass(frozen=True)
class LossHistory:
    """The training and validation loss of each epoch."""

    training: list[float]
    validation: list[float]
    tolerance: float = 0.0
    """A validation loss within this fraction of the minimum ties with it. The later epoch wins a tie."""

    @property
    def best_epoch(self) -> int:
        """The 1-based epoch whose weights the trained model has."""
        if not self.validation:
            return len(self.training)
        min_loss = min(self.validation)
        threshold = min_loss + self.tolerance * abs(min_loss)
        return max(epoch for epoch, loss in enumerate(self.validation, start=1) if loss <= threshold)


def set_seed(seed: int) -> None:
    """Seed weight initialization and dropout. Call this before building the model."""
    keras.utils.set_random_seed(seed)


def fit_model(
    model: keras.Model,
    loss: Any,
    training: Dataset,
    validation: Dataset | None = None,
    *,
    epochs: int,
    batch_size: int = 1024,
    learning_rate: Any = 1e-3,
    weight_decay: float | None = None,
    patience: int | None = None,
    tolerance: float = 0.0,
    restore_best: bool = True,
    seed: int = 0,
) -> LossHistory:
    """Train `model` in place with Adam, and return the loss of each epoch.

    Each epoch is a single graph call, because on a small network `keras.Model.fit` spends more time between
    steps than in them.

    Args:
        loss: One loss, or one for each model output. The losses are summed.
        validation: Rows whose loss is computed after each epoch.
        patience: Stop early after this many epochs without improvement on `validation`.
        tolerance: See `LossHistory.tolerance`.
        restore_best: End with the weights of `LossHistory.best_epoch`, and not with the last.
        seed: Seeds the shuffling of rows.

    Raises:
        TrainingFailedError: The loss or a weight is not finite.
    """
    optimizer = _SingleReplicaAdam(learning_rate, weight_decay=weight_decay)
    optimizer.build(model.trainable_variables)
    train_epoch = _compile_epoch(model, loss, training, batch_size, optimizer)
    validate_epoch = _compile_epoch(model, loss, validation, max(batch_size, 4096)) if validation else None
    rng = np.random.default_rng(seed)
    history, best_weights = LossHistory([], [], tolerance), None
    for epoch in range(1, epochs + 1):
        history.training.append(_require_finite(train_epoch(rng.permutation(len(training))), epoch))
        if validation and validate_epoch:
            history.validation.append(_require_finite(validate_epoch(np.arange(len(validation))), epoch))
            if history.best_epoch == epoch:
                best_weights = model.get_weights()
            elif patience and epoch - history.best_epoch >= patience:
                break
    if best_weights and restore_best:
        model.set_weights(best_weights)
    for weights in model.get_weights():
        _require_finite(weights.sum(), len(history.training))
    return history


def _require_finite(value: Any, epoch: int) -> float:
    if not math.isfinite(value := float(value)):
        raise TrainingFailedError(
            f"Training stopped in epoch {epoch}: the loss became {value}.\n"
            "Try another loss or activation, or check yours with `nightaudit losses NAME`."
        )
    return value


class _SingleReplicaAdam(keras.optimizers.Adam):
    # The all-reduce, even over one replica, registers a gradient function that leaks the whole graph.
    def _all_reduce_sum_gradients(self, grads_and_vars: Any) -> Any:
        return grads_and_vars


def _compile_epoch(
    model: keras.Model, loss: Any, dataset: Dataset, batch_size: int, optimizer: Any = None
) -> Callable[[np.ndarray], Any]:
    """Return a function that takes a row order, makes one pass over `dataset` and returns the mean loss.

    If `optimizer` is given, the pass also updates the weights of `model`.
    """
    losses = tree.flatten(loss)
    weights = [None] * len(losses) if dataset.sample_weight is None else tree.flatten(dataset.sample_weight)
    tensors = _map_arrays(_to_tensor, (dataset.x, tree.flatten(dataset.y), weights))
    step_count = math.ceil(len(dataset) / batch_size)

    def compute_batch_loss(x: Any, y: Any, sample_weight: Any) -> Any:
        outputs = tree.flatten(model(x, training=optimizer is not None))
        per_output = zip(losses, y, outputs, sample_weight, strict=True)
        return tf.add_n([output_loss(*arguments) for output_loss, *arguments in per_output] + model.losses)

    def run_epoch(data: Any, row_order: Any) -> Any:
        def run_step(step: Any, mean_loss: Any) -> tuple[Any, Any]:
            # Striding gives batches of equal size. A small last batch would make a noisy weight update.
            row_indices = row_order[step::step_count]
            with tf.GradientTape(watch_accessed_variables=optimizer is not None) as tape:
                value = compute_batch_loss(*_map_arrays(lambda array: tf.gather(array, row_indices), data))
            if optimizer:
                optimizer.apply(tape.gradient(value, model.trainable_variables))
            return step + 1, mean_loss + value / step_count

        def should_continue(step: Any, mean_loss: Any) -> Any:
            return (step < step_count) & tf.math.is_finite(mean_loss)

        return tf.while_loop(should_continue, run_step, (0, 0.0), parallel_iterations=1)[1]

    # `tensors` is an argument because captured tensors stay in memory until the graph's reference cycles are
    # garbage-collected.
    compiled_epoch = _trace_function(run_epoch, tensors, tf.TensorSpec([None], tf.int64))
    return lambda row_order: compiled_epoch(tensors, tf.constant(row_order, tf.int64))


def _trace_function(function: Callable[..., Any], *arguments: Any) -> Any:
    return tf.function(function, autograph=False).get_concrete_function(*arguments)


def _map_arrays(function: Callable[[Any], Any], arrays: Arrays) -> Arrays:
    """Apply `function` to each leaf of `arrays` that is not None."""
    return tree.map_structure(lambda array: None if array is None else function(array), arrays)


def _to_tensor(array: np.ndarray) -> Any:
    return tf.convert_to_tensor(array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array)


_predict_functions: weakref.WeakKeyDictionary[keras.Model, Any] = weakref.WeakKeyDictionary()
_TRACING_LOCK = threading.Lock()


def predict_outputs(model: keras.Model, x: Arrays, batch_size: int = 4096) -> Arrays:
    """Return the outputs of `model` for `x` as NumPy arrays. Each model is traced once, for any row count."""
    with _TRACING_LOCK:
        if model not in _predict_functions:
            specs = tree.map_structure(lambda tensor: tf.TensorSpec(tensor.shape, tensor.dtype), model.input)
            model_proxy = weakref.proxy(model)
            _predict_functions[model] = _trace_function(
                lambda inputs: model_proxy(inputs, training=False), specs
            )
    arrays = [
        np.asarray(array, tensor.dtype) for array, tensor in zip(tree.flatten(x), model.inputs, strict=True)
    ]
    batch_outputs = []
    for start in range(0, max(len(arrays[0]), 1), batch_size):
        batch = [tf.constant(array[start : start + batch_size]) for array in arrays]
        batch_outputs.append(_predict_functions[model](tree.pack_sequence_as(model.input, batch)))
    return tree.map_structure(lambda *batches: np.concatenate(batches), *batch_outputs)

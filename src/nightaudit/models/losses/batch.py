"""Masking, sample weights and reductions, shared by all loss formulas."""

from dataclasses import dataclass
from typing import Self

from keras import ops

from nightaudit.models.layers import Tensor


@dataclass(frozen=True)
class Batch:
    """Targets and predictions with features on the last axis.

    A position is one row, or one time step of a sequence.
    """

    y_true: Tensor
    y_pred: Tensor
    mask: Tensor
    """0 at each position that the Keras mask excludes, otherwise 1."""
    weights: Tensor
    """The sample weight of each position, multiplied by `mask`."""

    @classmethod
    def from_tensors(cls, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None, dtype: str) -> Self:
        """Cast the arguments to `dtype` and expand them to a common rank of at least 2."""
        keras_mask = getattr(y_pred, "_keras_mask", None)
        rank = max(ops.ndim(ops.convert_to_tensor(y_pred)), 2)

        def convert_tensor(tensor: Tensor) -> Tensor:
            return expand_to_rank(ops.cast(tensor, dtype), rank)

        y_pred = convert_tensor(y_pred)
        mask = ops.ones_like(y_pred[..., :1])
        if keras_mask is not None:
            mask *= convert_tensor(keras_mask)
        weights = mask if sample_weight is None else mask * convert_tensor(sample_weight)
        return cls(convert_tensor(y_true), y_pred, mask, weights)

    @property
    def error(self) -> Tensor:
        return self.y_true - self.y_pred

    def reduce_sum(self, values: Tensor) -> Tensor:
        """Return the weighted sum of `values`."""
        return ops.sum(self.weights * values)

    def reduce_mean(self, values: Tensor) -> Tensor:
        """Return the weighted sum of the feature means of `values`, divided by the unmasked position count.

        As in Keras's losses, the divisor depends on `mask` and not on `weights`.
        """
        total = self.reduce_sum(ops.mean(values, axis=-1, keepdims=True))
        return ops.divide_no_nan(total, ops.sum(self.mask))

    def divide_by_sample_count(self, total: Tensor) -> Tensor:
        """Divide `total` by the number of samples that have at least one unmasked position."""
        sample_mask = ops.max(self.mask, axis=tuple(range(1, ops.ndim(self.mask))))
        return ops.divide_no_nan(total, ops.sum(sample_mask))


def expand_to_rank(tensor: Tensor, rank: int) -> Tensor:
    """Append axes of length 1 up to `rank`, so that per-sample values broadcast over steps and features."""
    return tensor[(..., *[None] * (rank - ops.ndim(tensor)))]

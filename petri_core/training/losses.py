"""The training loss."""

from torch import Tensor
from torch.nn import functional as F


def focal_loss(logits: Tensor, labels: Tensor, gamma: float, smoothing: float) -> Tensor:
    """Each image's smoothed cross-entropy, times (1 − p)^γ, p being that of its true class."""
    log_p = F.log_softmax(logits.float(), dim=1)
    of_truth = log_p.gather(1, labels[:, None])[:, 0]
    cross_entropy = -(1 - smoothing) * of_truth - smoothing * log_p.mean(dim=1)
    # With γ under 1, the slope at p = 1 is infinite.
    return (1 - of_truth.exp()).clamp(min=1e-12).pow(gamma) * cross_entropy

import pytest
import torch
from torch.nn import functional as F

from petri_core.training.losses import focal_loss


def test_the_focal_loss_matches_a_worked_value():
    # Cross-entropy: 0.9 × 0.35667 + 0.1 × (0.35667 + 1.60944 + 2.30259) / 3 = 0.46330.
    # The focal factor is (1 − 0.7)² = 0.09.
    logits = torch.tensor([[0.7, 0.2, 0.1]]).log()

    loss = focal_loss(logits, torch.tensor([0]), gamma=2, smoothing=0.1)

    assert loss.item() == pytest.approx(0.041697, abs=1e-6)


def test_with_no_focus_it_is_torchs_cross_entropy():
    logits, labels = torch.randn(20, 5), torch.arange(20) % 5

    expected = F.cross_entropy(logits, labels, label_smoothing=0.1, reduction="none")

    torch.testing.assert_close(focal_loss(logits, labels, gamma=0, smoothing=0.1), expected)


@pytest.mark.parametrize("gamma", [0, 0.5, 2])
def test_a_certain_answer_has_a_finite_gradient(gamma):
    logits = torch.tensor([[200.0, -200.0]] * 2, requires_grad=True)

    focal_loss(logits, torch.tensor([0, 1]), gamma, smoothing=0.1).sum().backward()

    assert logits.grad.isfinite().all()

"""Plans, their schedules and their stopping rule."""

import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from torch.optim.lr_scheduler import CosineAnnealingLR, CosineAnnealingWarmRestarts

from petri_core.errors import PetriError
from petri_core.training.plan import FINE_TUNE, SCRATCH, continued, draws_an_epoch
from petri_core.training.progress import Epoch, best_epoch, is_finished, settled_after
from petri_core.training.schedules import learning_rate


def torchs_rates(scheduler, epochs, **settings):
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=3e-4)
    schedule, rates = scheduler(optimiser, **settings), []
    for _ in range(epochs):
        rates += schedule.get_last_lr()
        optimiser.step()
        schedule.step()
    return rates


def history(*scores):
    rest = {"training_loss": 1, "steps": 1, "images": 1, "seconds": 1}
    return [Epoch(macro_f1=f1, validation_loss=loss, **rest) for f1, loss in scores]


def test_plans_and_blueprints_import_no_torch():
    modules = "petri_core.training.plan, petri_core.models.blueprint"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("photos", "classes", "draws"),
    [(3756, 16, 8000), (9000, 4, 2000), (939, 16, 2000), (42, 5, 256)],
)
def test_an_epoch_is_the_papers_at_its_size_and_shorter_for_fewer_photos(photos, classes, draws):
    assert draws_an_epoch(FINE_TUNE, photos, classes) == draws


def test_draws_that_are_asked_for_are_not_scaled():
    assert draws_an_epoch(replace(FINE_TUNE, draws_per_class=500), 42, 5) == 2500


@pytest.mark.parametrize("bad", [{"epochs": 0}, {"batch_size": 1}, {"cutmix": 0.8}, {"warm_up": 1}])
def test_a_bad_setting_is_named(bad):
    with pytest.raises(PetriError, match=next(iter(bad))):
        replace(FINE_TUNE, **bad)


def test_a_continued_run_is_shorter_and_warms_up():
    plan = continued(SCRATCH)

    assert (plan.epochs, plan.patience) == (15, 4)
    assert learning_rate(plan, 3e-4, 0.1) < 3e-5
    assert continued(replace(FINE_TUNE, epochs=1, patience=1)).epochs == 1


def test_the_scratch_schedule_is_torchs_warm_restarts():
    expected = torchs_rates(CosineAnnealingWarmRestarts, 200, T_0=60, T_mult=2, eta_min=1e-6)
    plan = replace(SCRATCH, epochs=200)

    assert [learning_rate(plan, 3e-4, epoch) for epoch in range(200)] == pytest.approx(expected)


def test_the_fine_tuning_schedule_rises_for_five_epochs_then_is_torchs_cosine():
    expected = [0, 6e-5, 12e-5, 18e-5, 24e-5]
    expected += torchs_rates(CosineAnnealingLR, 35, T_max=35, eta_min=1e-7)

    assert [learning_rate(FINE_TUNE, 3e-4, epoch) for epoch in range(40)] == pytest.approx(expected)


@pytest.mark.parametrize("plan", [SCRATCH, FINE_TUNE])
def test_a_short_run_still_reaches_the_peak_and_the_bottom(plan):
    rates = [learning_rate(replace(plan, epochs=2), 3e-4, step / 100) for step in range(200)]

    assert max(rates) == pytest.approx(3e-4)
    assert rates[-1] < 2e-6


def test_the_highest_f1_wins_and_a_tie_goes_to_the_lower_loss():
    assert best_epoch(history((0.5, 1), (0.8, 0.9), (0.8, 0.6), (0.8, 0.7), (0.7, 0.1)), 0) == 3


def test_a_lucky_early_epoch_gives_way_to_one_with_a_lower_loss():
    scores = history((0.9, 1.0), (0.4, 1.1), (0.7, 0.5), (0.6, 0.4))

    assert best_epoch(scores, settled=2) == 3
    assert best_epoch(scores, settled=0) == 1


def test_patience_is_counted_from_the_end_of_the_warm_up():
    settled = settled_after(FINE_TUNE, draws=8000)
    scores = history((0.9, 0.1), *[(0.5, 1)] * 10)

    assert not is_finished(FINE_TUNE, scores[:10], settled)
    assert is_finished(FINE_TUNE, scores, settled)


def test_sixty_plates_get_hundreds_of_steps_before_a_run_from_scratch_can_stop():
    draws = draws_an_epoch(SCRATCH, 42, 5)

    assert (settled_after(SCRATCH, draws) + SCRATCH.patience) * draws / SCRATCH.batch_size >= 300

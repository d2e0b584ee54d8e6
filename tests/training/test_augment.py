"""The batched augmentation, held to torchvision's one image at a time."""

import numpy as np
import pytest
import torch
from scipy.stats import ks_2samp
from timm.data import IMAGENET_DEFAULT_MEAN
from torchvision import transforms
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as TF

from petri_core.training.augment import augment, mix
from petri_core.training.chances import draw_changes, draw_mixes
from petri_core.training.plan import FINE_TUNE, SCRATCH, Augmentation

SIZE = 40
COLUMNS = pytest.mark.parametrize(
    "column", [SCRATCH.augmentation, FINE_TUNE.augmentation], ids=["scratch", "fine-tune"]
)
JITTERS = (TF.adjust_brightness, TF.adjust_contrast, TF.adjust_saturation, TF.adjust_hue)


def noise(count):
    return torch.rand(count, 3, SIZE, SIZE, generator=torch.Generator().manual_seed(0))


def draw(column, count, size=SIZE):
    return draw_changes(column, count, size, np.random.default_rng(0))


def by_torchvision(batch, changes):
    def one(image, flips, angle, crop, jitter, turn, greyscale, autocontrast, sharpen, erase):
        image = TF.hflip(image) if flips[0] else image
        image = TF.vflip(image) if flips[1] else image
        image = TF.rotate(image, angle.item(), InterpolationMode.BILINEAR)
        image = TF.resized_crop(image, *crop.int().tolist(), [SIZE, SIZE], antialias=False)
        for which in turn.argsort():
            image = JITTERS[which](image, jitter[which].item())
        image = TF.rgb_to_grayscale(image, 3) if greyscale else image
        image = TF.autocontrast(image) if autocontrast else image
        image = TF.adjust_sharpness(image, 2) if sharpen else image
        fill = torch.tensor(IMAGENET_DEFAULT_MEAN).view(3, 1, 1)
        return TF.erase(image, *erase.int().tolist(), fill)

    return torch.stack([one(*row) for row in zip(batch, *changes, strict=True)])


@pytest.mark.parametrize(
    "only",
    [
        {"flip": 0.5},
        {"rotation": 90},
        {"crop_scale": (0.75, 1.0), "crop_ratio": (0.9, 1.1)},
        {"brightness": 0.3},
        {"contrast": 0.3},
        {"saturation": 0.2},
        {"hue": 0.5},
        {"brightness": 0.9, "contrast": 0.9, "saturation": 0.9, "hue": 0.3},
        {"greyscale": 0.5},
        {"autocontrast": 0.5},
        {"sharpen": 0.5},
        {"erase": 0.5},
    ],
    ids="+".join,
)
def test_each_transform_gives_torchvisions_pixels(only):
    batch, changes = 0.1 + 0.8 * noise(48), draw(Augmentation(**only), 48)

    changed = augment(batch, changes)

    torch.testing.assert_close(changed, by_torchvision(batch, changes), atol=1e-4, rtol=0)
    assert (changed - batch).abs().max() > 0.05


@COLUMNS
def test_a_whole_column_differs_from_torchvision_only_by_resampling_once(column):
    smooth = TF.resize(noise(64)[:, :, :5, :5], [SIZE, SIZE])
    changes = draw(column, 64)

    error = (augment(smooth, changes) - by_torchvision(smooth, changes)).abs()

    assert error.mean((1, 2, 3)).max() < 0.015


@pytest.mark.parametrize("level", [0.0, 0.5, 1.0])
def test_a_blank_image_stays_blank_under_hue_and_autocontrast(level):
    blank = torch.full((4, 3, SIZE, SIZE), level)

    changed = augment(blank, draw(Augmentation(hue=0.1, autocontrast=1), 4))

    torch.testing.assert_close(changed, blank, atol=1e-4, rtol=0)


@COLUMNS
def test_crops_are_drawn_as_torchvision_draws_them(column):
    torch.manual_seed(0)
    image, sample = torch.empty(3, 320, 320), transforms.RandomResizedCrop.get_params
    theirs = np.array([sample(image, column.crop_scale, column.crop_ratio) for _ in range(1500)])

    ours = draw(column, 1500, 320).crop.numpy()

    assert ks_2samp(ours, theirs, method="asymp").pvalue.min() > 0.001


def test_erased_boxes_are_drawn_as_torchvision_draws_them():
    torch.manual_seed(0)
    image, eraser = torch.empty(3, 320, 320), transforms.RandomErasing(scale=(0.02, 0.15))
    theirs = [eraser.get_params(image, eraser.scale, eraser.ratio, [0])[:4] for _ in range(1500)]

    ours = draw(Augmentation(erase=1), 1500, 320).erase.numpy()

    assert ks_2samp(ours, np.array(theirs), method="asymp").pvalue.min() > 0.001


@pytest.mark.parametrize(
    ("plan", "degrees", "spread", "chances"),
    [
        (SCRATCH, 30, [0.2, 0.2, 0.15, 0.03], [0.5, 0.5, 0.05, 0.2, 0.25, 0]),
        (FINE_TUNE, 90, [0.3, 0.3, 0.2, 0.05], [0.5, 0.5, 0.05, 0.25, 0.25, 0.2]),
    ],
)
def test_each_image_draws_its_own_values_from_table_1(plan, degrees, spread, chances):
    drawn = draw(plan.augmentation, 20_000)

    events = [*drawn.flips.T, drawn.greyscale, drawn.autocontrast, drawn.sharpen]
    events.append(drawn.erase[:, 2] > 0)
    assert [event.float().mean().item() for event in events] == pytest.approx(chances, abs=0.012)
    offsets = torch.column_stack([drawn.angle, drawn.jitter - torch.tensor([1, 1, 1, 0])])
    assert offsets.amax(0).tolist() == pytest.approx([degrees, *spread], rel=0.01)
    assert (-offsets).amax(0).tolist() == pytest.approx([degrees, *spread], rel=0.01)
    assert len(drawn.turn.unique(dim=0)) == 24


def test_four_batches_in_ten_get_cutmix_and_three_get_mixup():
    plan = FINE_TUNE
    mixes = draw_mixes(plan.cutmix, plan.mixup, 20_000, 1, 320, np.random.default_rng(0))

    cut, blended = mixes.patch[:, 2] > 0, mixes.own_share < 1

    assert not (cut & blended).any()
    assert cut.float().mean() == pytest.approx(0.4, abs=0.015)
    assert blended.float().mean() == pytest.approx(0.3, abs=0.015)
    assert mixes.own_share[blended].var() == pytest.approx(1 / 5.6, abs=0.01)  # Beta(0.2, 0.2)


@pytest.mark.parametrize(("cutmix", "mixup"), [(1, 0), (0, 1), (0, 0)])
def test_a_mixed_label_weighs_what_its_pixels_do(cutmix, mixup):
    shades = torch.linspace(0, 1, 8)
    batch = shades.view(8, 1, 1, 1).expand(8, 3, SIZE, SIZE)
    for seed in range(10):
        mixes = draw_mixes(cutmix, mixup, 1, 8, SIZE, np.random.default_rng(seed))

        mixed, own = mix(batch, mixes)

        expected = own * shades + (1 - own) * shades[mixes.partner]
        torch.testing.assert_close(mixed.mean((1, 2, 3)), expected)
        assert mixup or torch.isin(mixed, shades).all()

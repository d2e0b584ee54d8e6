import numpy as np
import pytest
import torch
from torch import nn
from torchvision.transforms import functional as TF

from petri_core.errors import PetriError
from petri_core.models.hardware import autocast, has_bfloat16, is_out_of_memory
from petri_core.models.views import encode, to_input, view

PROCESSOR = torch.device("cpu")
IMAGES = np.random.default_rng(0).integers(256, size=(11, 4, 4, 3), dtype=np.uint8)


class Cramped(nn.Flatten):
    def __init__(self, most):
        super().__init__()
        self.most = most

    def forward(self, batch):
        if len(batch) > self.most:
            raise torch.OutOfMemoryError
        return super().forward(batch)


def test_the_views_are_four_turns_of_the_image_and_of_its_mirror_image():
    batch = torch.rand(2, 3, 6, 6)
    expected = [
        TF.rotate(b, angle) for b in (batch, TF.hflip(batch)) for angle in (0, 90, 180, 270)
    ]

    torch.testing.assert_close([view(batch, index) for index in range(8)], expected)


def test_shrinking_averages_fine_stripes_instead_of_sampling_them():
    stripes = torch.zeros(1, 48, 48, 3, dtype=torch.uint8)
    stripes[:, :, ::3] = 255

    shrunk = to_input(stripes, 16)

    torch.testing.assert_close(shrunk[..., 1:-1], torch.full((1, 3, 16, 14), 1 / 3))


@pytest.mark.parametrize("views", [1, 3, 8])
@pytest.mark.parametrize("most", [100, 1])
def test_features_are_in_order_of_photo_and_view_however_little_memory_there_is(views, most):
    inputs = torch.from_numpy(IMAGES).permute(0, 3, 1, 2) / 255
    expected = torch.stack([view(inputs, index).flatten(1) for index in range(views)], dim=1)

    features = encode(nn.Sequential(Cramped(most), nn.Dropout()), IMAGES, 4, views, PROCESSOR)

    np.testing.assert_array_equal(features, expected.numpy(), strict=True)


def test_no_photos_give_no_rows():
    assert encode(nn.Flatten(), IMAGES[:0], 4, 8, PROCESSOR).shape == (0, 8, 48)


def test_no_room_for_one_photo_is_said_plainly():
    with pytest.raises(PetriError, match="too little free memory"):
        encode(Cramped(0), IMAGES, 4, 8, PROCESSOR)


def test_the_processors_own_refusal_counts_as_lack_of_memory():
    with pytest.raises(RuntimeError) as refusal:
        torch.empty(2**60, dtype=torch.uint8)

    assert is_out_of_memory(refusal.value)
    assert not is_out_of_memory(RuntimeError("shapes cannot be multiplied"))


def test_a_processor_without_bfloat16_computes_in_float32(monkeypatch, request):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    has_bfloat16.cache_clear()
    request.addfinalizer(has_bfloat16.cache_clear)

    with autocast(PROCESSOR):
        assert nn.Linear(2, 2)(torch.ones(2)).dtype == torch.float32

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness.models.transformer.padding import Packing


@given(st.lists(st.integers(1, 30), min_size=1, max_size=20))
def test_packing_round_trips_and_isolates_examples(lengths):
    lengths = np.array(lengths)
    packing = Packing.from_lengths(lengths, torch.device("cpu"))
    example = torch.tensor(np.repeat(np.arange(len(lengths)), lengths))
    rows = torch.arange(len(example))
    assert torch.equal(packing.unpad(packing.pad(rows)), rows)
    attention_mask = packing.unpad(packing.mask)
    neighbor_examples = packing.unpad(packing.pad(example)[:, None].expand_as(packing.mask))
    assert (neighbor_examples == example[:, None])[attention_mask].all()
    assert attention_mask.sum(dim=1).tolist() == lengths[example.numpy()].tolist()
    assert packing.mask.any(dim=2).all()  # or attention would give NaN in the padding
    assert packing.grid.numel() < 2 * len(rows) + lengths.max()

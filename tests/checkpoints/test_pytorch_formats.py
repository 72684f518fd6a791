"""Pickled checkpoints and PEFT's adapters, as PyTorch and PEFT write them."""

import dataclasses
import os
import pickle
import shutil
import zipfile

import numpy as np
import pytest
import torch
from transformers import WhisperForConditionalGeneration

import stapes
from stapes.checkpoints import locate, read_checkpoint
from tests.support.random_models import make_adapter, make_checkpoint
from tests.support.sample_text import SAMPLE_WORDS, words


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return make_checkpoint(tmp_path_factory.mktemp("base"), n_vocab=2000)


def assert_same(found, wanted, atol=0):
    found, wanted = read_checkpoint(found), read_checkpoint(wanted)
    assert found.dims == wanted.dims
    for name, tensor in wanted.tensors.items():
        np.testing.assert_allclose(found.tensors[name].read(), tensor.read(), rtol=0, atol=atol, err_msg=name)


@pytest.mark.parametrize("zipped", [True, False])
def test_pytorch_model_bin(tmp_path, base, zipped):
    folder = shutil.copytree(base, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    state = WhisperForConditionalGeneration.from_pretrained(base).state_dict()
    torch.save(state, folder / "pytorch_model.bin", _use_new_zipfile_serialization=zipped)
    torch.save({"lr": 1}, folder / "training_args.bin")
    assert_same(locate(folder), locate(base))


def test_openais_checkpoint_with_views_among_its_tensors(tmp_path, sample):
    tiny = read_checkpoint(locate("tiny"))
    state = {name: torch.from_numpy(tensor.read()).half() for name, tensor in tiny.tensors.items()}
    state["decoder.blocks.0.mlp.0.weight"] = state["decoder.blocks.0.mlp.0.weight"].T.contiguous().T
    state["decoder.ln.bias"] = torch.nn.Parameter(state["decoder.ln.bias"].repeat(2)[384:])
    dims = {key: value for key, value in dataclasses.asdict(tiny.dims).items() if "mlp" not in key}
    torch.save({"dims": dims, "model_state_dict": state}, tmp_path / "tiny.pt")
    assert_same(locate(tmp_path / "tiny.pt"), locate("tiny"))
    assert words(stapes.load(tmp_path / "tiny.pt").transcribe(sample).text) == SAMPLE_WORDS


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_pickle_runs_no_code(tmp_path, protocol):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({"weight": Maker()}, protocol))
    with pytest.raises(stapes.ModelError, match=r"names '\w+\.mkdir'.*state_dict"):
        stapes.load(tmp_path / "model.pt")
    assert not (tmp_path / "made").exists()


def test_a_view_cannot_claim_terabytes(tmp_path):
    torch.save(
        {"decoder.token_embedding.weight": torch.zeros(1).expand(1 << 20, 1 << 20)}, tmp_path / "model.pt"
    )
    with pytest.raises(stapes.ModelError, match="impossible"):
        stapes.load(tmp_path / "model.pt")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"safe": False, "use_rslora": True, "bias": "all"},
        {"use_dora": True, "rank_pattern": {"fc1": 2}, "alpha_pattern": {"layers.1.fc1": 20}},
        {"target_modules": ["conv2", "out_proj"], "modules_to_save": ["fc2"]},
    ],
)
def test_adapters_merge_as_in_peft(tmp_path, base, settings):
    adapter, merged = make_adapter(base, tmp_path, **settings)
    assert_same(locate(adapter), locate(merged), atol=1e-6)
    assert_same(locate(base, adapter), locate(merged), atol=1e-6)


def test_an_adapter_needs_its_own_base(tmp_path, base):
    adapter, _ = make_adapter(shutil.copytree(base, tmp_path / "moved"), tmp_path)
    shutil.rmtree(tmp_path / "moved")
    with pytest.raises(stapes.ModelError, match=r"base model is out of reach.*`adapter`"):
        stapes.load(adapter)
    with pytest.raises(stapes.ModelError, match="for another model"):
        stapes.load("tiny", adapter=adapter)
    with pytest.raises(stapes.ModelError, match="no PEFT adapter"):
        stapes.load("tiny", adapter=base)
    assert "with" in stapes.load(base, adapter=adapter).name
    adapter = adapter.rename(tmp_path / "merged" / "adapter")  # where finetune leaves it
    assert locate(base, adapter.parent).fingerprint == locate(base, adapter).fingerprint

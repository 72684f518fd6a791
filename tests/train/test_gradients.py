"""What training computes, against Transformers, PEFT and autograd."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from peft import PeftModel
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

import stapes
from stapes.checkpoints import locate, read_checkpoint
from stapes.checkpoints.formats.transformers import stored_name
from stapes.engines import EncodeRequest, run_requests
from stapes.engines.native.padding_check import Drift
from stapes.errors import OptionError
from stapes.train.examples import Example, window_mel
from stapes.train.export import write_weights
from stapes.train.losses import kl_divergence, span_loss
from stapes.train.model import TrainingModel
from stapes.train.options import Tuning
from stapes.train.parameters import Parameters
from tests.support.random_models import make_checkpoint

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return make_checkpoint(tmp_path_factory.mktemp("random"), n_vocab=2000)


@pytest.fixture(scope="module")
def checkpoint(folder):
    return read_checkpoint(locate(folder))


@pytest.fixture(scope="module")
def clips(samples):
    return [samples[:60_000], samples[20_000:33_000]]


@pytest.fixture(scope="module")
def examples(checkpoint, clips):
    """Of different lengths in sound and in text. The first two tokens of each teach nothing."""
    made = []
    for clip, count in zip(clips, (9, 5), strict=True):
        tokens, labels = np.random.default_rng(count).integers(2000, size=(2, count), dtype=np.int32)
        spans = np.stack([labels, labels + 1], axis=1)
        spans[:2] = 0
        made.append(Example(window_mel(clip, checkpoint.dims), tokens, spans))
    return made


def their_loss(model, clips, examples):
    mel = WhisperFeatureExtractor()(clips, sampling_rate=16000, return_tensors="pt").input_features
    tokens, labels = torch.zeros(2, 9, dtype=torch.long), torch.full((2, 9), -100)
    for row, one in enumerate(examples):
        tokens[row, : len(one.tokens)] = torch.from_numpy(one.tokens)
        labels[row, 2 : len(one.tokens)] = torch.from_numpy(one.spans[2:, 0])
    return model(input_features=mel, decoder_input_ids=tokens, labels=labels).loss * (labels >= 0).sum()


def stirred(checkpoint, dtype=torch.float32, **tuning):
    """LoRA starts from zeros, which would hide half of its gradients."""
    parameters, random = (
        Parameters(checkpoint, Tuning(**tuning), CPU, dtype),
        torch.Generator().manual_seed(1),
    )
    for name, one in parameters.trained.items():
        if name.endswith(".up"):
            one.detach().normal_(0, 0.03, generator=random)
    return parameters


def assert_close(found, wanted, name):
    assert wanted.abs().max() > 0
    np.testing.assert_allclose(found, wanted, atol=1e-3 * wanted.abs().max().item(), err_msg=name)


def test_full_gradients_agree_with_transformers(folder, checkpoint, clips, examples):
    parameters = stirred(checkpoint, method="full")
    loss = TrainingModel(parameters, None).loss(examples)
    loss.backward()
    model = WhisperForConditionalGeneration.from_pretrained(folder).requires_grad_(True)
    wanted = their_loss(model, clips, examples)
    wanted.backward()

    assert loss.item() == pytest.approx(wanted.item(), rel=1e-5)
    theirs = dict(model.model.named_parameters())
    for name, one in parameters.trained.items():
        assert_close(one.grad, theirs.pop(stored_name(name)).grad, name)
    assert list(theirs) == ["encoder.embed_positions.weight"]


@pytest.mark.parametrize("frozen", [{}, {"freeze_encoder": True, "freeze_layers": 1}], ids=["all", "top"])
def test_lora_and_its_files_agree_with_peft(folder, checkpoint, clips, examples, tmp_path, frozen):
    parameters = stirred(checkpoint, rank=4, **frozen)
    loss = TrainingModel(parameters, None).loss(examples)
    loss.backward()
    write_weights(checkpoint, str(folder), {k: v.detach() for k, v in parameters.trained.items()}, tmp_path)
    base = WhisperForConditionalGeneration.from_pretrained(folder)
    model = PeftModel.from_pretrained(base, tmp_path / "adapter", is_trainable=True)
    wanted = their_loss(model, clips, examples)
    wanted.backward()

    assert loss.item() == pytest.approx(wanted.item(), rel=1e-5)
    theirs = {name: one for name, one in model.named_parameters() if one.requires_grad}
    assert len(theirs) == len(parameters.trained) == (20 if frozen else 64)
    for name, one in parameters.trained.items():
        module, _, side = name.rsplit(".", 2)
        module = stored_name(f"{module}.weight").removesuffix(".weight")
        their_name = f"base_model.model.model.{module}.lora_{'A' if side == 'down' else 'B'}.default.weight"
        assert_close(one.grad, theirs[their_name].grad, name)
    merged = WhisperForConditionalGeneration.from_pretrained(tmp_path)
    assert their_loss(merged, clips, examples).item() == pytest.approx(loss.item(), rel=1e-5)


def test_bfloat16_gradients_point_the_same_way(checkpoint, examples):
    owners, gradients = np.maximum(np.arange(1500, dtype=np.int32) // 20 - 2, -1), []
    for dtype in (torch.float32, torch.bfloat16):
        parameters = stirred(checkpoint, dtype)
        TrainingModel(parameters, owners).loss(examples).backward()
        gradients.append(torch.cat([one.grad.ravel() for one in parameters.trained.values()]))
    assert torch.cosine_similarity(*gradients, dim=0) > 0.99


@pytest.mark.parametrize("policy", ["stored", "computed"])
def test_a_thinned_batch_is_what_the_engine_will_run(clips, tmp_path, monkeypatch, policy):
    """After tuning, the engine stores the padding of the new weights."""
    monkeypatch.setenv("STAPES_VARIANTS", json.dumps({"tiny": {"padding": policy}}))
    monkeypatch.setattr(Drift, "is_harmless", True)  # the weights are stirred at random
    tiny = read_checkpoint(locate("tiny"))
    parameters = stirred(tiny)
    write_weights(tiny, "tiny", {k: v.detach() for k, v in parameters.trained.items()}, tmp_path)
    engine = stapes.load(tmp_path, precision="f32").scheduler.engine
    tokens = np.array([50258, 50259, 50359, 50363, 2425, 11], np.int32)
    spans = np.stack([tokens, tokens + 1], axis=1)
    examples, wanted = [], 0
    for clip in clips:
        samples = np.resize(clip, 320 * (len(clip) // 320 // 32 * 32 + 16))  # rounding adds no position
        examples.append(Example(window_mel(samples, tiny.dims), tokens, spans))
        run_requests(engine, {0: EncodeRequest(samples, thin=True)})
        logits = torch.tensor(engine.runner.prefill(0, 0, tokens.tolist(), range(len(tokens))))
        wanted += torch.nn.functional.cross_entropy(
            logits, torch.tensor(tokens).long(), reduction="sum"
        ).item()

    network = TrainingModel(parameters, engine.padding.owners)
    with torch.no_grad():
        assert (network.loss(examples).item() != pytest.approx(wanted, rel=1e-3)) == (policy == "stored")
        network.refresh_padding()
        assert network.loss(examples).item() == pytest.approx(wanted, rel=1e-4)


def test_a_cached_encoder_gives_the_same_loss_without_the_sound(checkpoint, examples, tmp_path):
    network = TrainingModel(stirred(checkpoint, freeze_encoder=True), None, tmp_path)
    first = network.loss(examples, key="a").item()
    muted = [one._replace(mel=np.zeros_like(one.mel)) for one in examples]
    assert network.loss(muted, key="a").item() == first != network.loss(muted, key="b").item()


@pytest.mark.parametrize("method", ["lora", "full"])
def test_distillation_is_towards_the_untuned_model(checkpoint, examples, method):
    parameters = Parameters(checkpoint, Tuning(method=method), CPU, torch.float32)
    network = TrainingModel(parameters, None)
    assert network.distillation_loss(examples).item() == pytest.approx(0, abs=1e-5)
    for one in parameters.trained.values():
        one.detach().add_(0.05 * torch.randn(one.shape, generator=torch.Generator().manual_seed(0)))
    assert network.distillation_loss(examples).item() > 0.1


def test_losses_give_the_gradients_of_autograd():
    values, teacher = torch.randn(2, 9, 50, generator=torch.Generator().manual_seed(0)) * 3
    spans = torch.tensor([[n * 6, min(50, n * 6 + 1 + n)] for n in range(9)])

    def plain_spans(logits):
        return -sum(row.softmax(0)[a:b].sum().log() for row, (a, b) in zip(logits, spans, strict=True))

    def plain_divergence(logits):
        return torch.nn.functional.kl_div(logits.log_softmax(1), teacher.softmax(1), reduction="sum")

    for ours, plain in (
        (lambda x: span_loss(x, spans), plain_spans),
        (lambda x: kl_divergence(x, teacher), plain_divergence),
    ):
        leaves = [values.clone().requires_grad_() for _ in range(2)]
        found, wanted = 0.5 * ours(leaves[0] + 0), 0.5 * plain(leaves[1])
        (found + wanted).backward()
        torch.testing.assert_close(found, wanted)
        torch.testing.assert_close(leaves[0].grad, leaves[1].grad)


def test_frozen_layers(checkpoint):
    tuning = Tuning(method="full", freeze_layers=1)
    trained = Parameters(checkpoint, tuning, CPU, torch.float32).trained
    assert {name.rsplit(".", 1)[0][:16] for name in trained} == {
        "encoder.blocks.1",
        "encoder.ln_post",
        "decoder.blocks.1",
        "decoder.ln",
    }
    with pytest.raises(OptionError, match="leaves nothing to train"):
        Parameters(checkpoint, replace(tuning, freeze_layers=2), CPU, torch.float32)

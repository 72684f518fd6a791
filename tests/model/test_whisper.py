"""The one description of Whisper, on each back end, against Transformers."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

import stapes
from stapes.audio.mel import log_mel
from stapes.checkpoints import locate, read_checkpoint
from stapes.engines import EncodeRequest, run_requests
from stapes.model.layout import lay_out, stem_length
from stapes.model.weights import FloatStore, assemble
from stapes.model.whisper import Whisper
from stapes.ops import DecodeBatch
from stapes.ops.torch_ops import TorchOps
from tests.support.random_models import make_checkpoint

SHAPES = {
    "large-v3": {"n_mels": 128, "n_vocab": 51866, "width": 128, "heads": 2, "dtype": "f16", "sharded": True},
    "turbo": {"n_mels": 128, "n_vocab": 51866, "encoder_layers": 3, "decoder_layers": 1, "dtype": "bf16"},
    "distil.en": {"n_vocab": 51864, "width": 64, "heads": 1, "encoder_layers": 3, "decoder_layers": 2},
    "odd": {"width": 72, "heads": 3, "mlp": 100},
}


def their_mel(samples, n_mels):
    return WhisperFeatureExtractor(feature_size=n_mels)(samples, sampling_rate=16000).input_features[0].T


def encoded(model, samples, window=0, thin=False):
    """Return the model's runner, with the samples in that window."""
    engine = model.scheduler.engine
    run_requests(engine, {window: EncodeRequest(samples, thin)})
    return engine.runner


@pytest.fixture(scope="module", params=SHAPES)
def case(request, tmp_path_factory, samples):
    folder = make_checkpoint(tmp_path_factory.mktemp("model"), **SHAPES[request.param])
    theirs = WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float32)
    tokens = np.random.default_rng(0).integers(50000, size=12).tolist()
    mel = torch.from_numpy(their_mel(samples, theirs.config.num_mel_bins).T[None].copy())
    with torch.no_grad():
        output = theirs(mel, decoder_input_ids=torch.tensor([tokens]))
    audio, logits = output.encoder_last_hidden_state.numpy(), output.logits[0].numpy()
    return SimpleNamespace(folder=folder, tokens=tokens, audio=audio, logits=logits)


@pytest.mark.parametrize("n_mels", [80, 128])
@pytest.mark.parametrize("length", [10, 16_000, 479_300, 479_999, 480_000])
def test_mel(samples, n_mels, length):
    sound = np.resize(samples[8000:], length)
    wanted, frames = their_mel(sound, n_mels), 2 * stem_length(length, 1500)
    found = log_mel(sound, n_mels, frames)
    np.testing.assert_allclose(found, wanted[:frames], atol=2e-4)
    np.testing.assert_array_equal(wanted[frames:], wanted[frames - 1 : -1])  # all that we skip is constant


@pytest.mark.filterwarnings("ignore:running on the slow NumPy path")
@pytest.mark.parametrize("isa", ["", "numpy"])
def test_encoder_and_logits_in_float32(case, samples, isa, monkeypatch):
    monkeypatch.setenv("STAPES_ISA", isa)
    model = encoded(stapes.load(case.folder, precision="f32"), samples)
    stem = stem_length(len(samples), 1500)
    mel = log_mel(samples, model.network.dims.n_mels, 2 * stem)
    audio = model.network.encode(mel[None], lay_out(stem, 1500))
    np.testing.assert_allclose(audio, case.audio, atol=3e-4)

    np.testing.assert_allclose(model.prefill(0, 2, case.tokens[:5], range(5)), case.logits[:5], atol=3e-4)
    for position in range(5, len(case.tokens)):
        logits = model.step([(case.tokens[position], position, 0, 2)])
        np.testing.assert_allclose(logits[0], case.logits[position], atol=3e-4)


def test_logits_in_int8(case, samples):
    logits = encoded(stapes.load(case.folder), samples).prefill(0, 0, case.tokens, range(len(case.tokens)))
    # Some thirty products in a row, each of which errs by about 1%.
    assert np.std(logits - case.logits) < 0.06 * np.std(case.logits)


@pytest.mark.parametrize("precision", ["int8", "f32"])
def test_logits_are_the_same_alone_and_in_a_batch_on_any_threads(samples, precision):
    prompt = [50258, 50259, 50359]
    alone = encoded(stapes.load("tiny", threads=1, precision=precision), samples, thin=True)
    wanted = [alone.prefill(0, 0, prompt, [-1])[0].copy()]
    wanted += [alone.step([(token, 3 + n, 0, 0)])[0].copy() for n, token in enumerate([50364, 440, 16998])]

    model = stapes.load("tiny", threads=2, precision=precision)
    encoded(model, samples[::-1][:30_000], window=0, thin=True)
    batch = encoded(model, samples, window=3, thin=True)
    for slot in range(9):
        batch.prefill(0 if slot < 6 else 3, slot, prompt[::-1], [-1])
    found = [batch.prefill(3, 7, prompt, [-1])[0].copy()]
    for n, token in enumerate([50364, 440, 16998]):
        rows = [(token if slot == 7 else slot, 3 + n, 0 if slot < 6 else 3, slot) for slot in range(2 * n, 9)]
        found.append(batch.step(rows)[-2].copy())
    np.testing.assert_array_equal(found, wanted)


def test_gradients_on_pytorch(tmp_path, samples):
    folder = make_checkpoint(tmp_path, n_vocab=2000)
    checkpoint = read_checkpoint(locate(folder))
    clips = [samples, samples[20_000:70_000]]
    tokens, labels = np.random.default_rng(0).integers(2000, size=(2, 2, 9), dtype=np.int32)
    labels = torch.from_numpy(labels).long()

    class Leaves:
        """Remembers what each weight was joined from."""

        def __init__(self):
            self.floats, self.made = (
                FloatStore(checkpoint.dims, lambda name: checkpoint.tensors[name].read()),
                [],
            )

        def __getattr__(self, kind):
            def make(*names):
                self.made.append(
                    (kind, names, torch.tensor(getattr(self.floats, kind)(*names), requires_grad=True))
                )
                return self.made[-1][2]

            return make

    leaves = Leaves()
    network = Whisper(checkpoint.dims, assemble(checkpoint.dims, leaves), TorchOps())
    stem = stem_length(len(samples), 1500)
    layout = lay_out(stem, 1500)
    audio = network.encode(
        torch.from_numpy(np.stack([log_mel(clip, 80, 2 * stem) for clip in clips])), layout
    )
    rows = DecodeBatch(np.zeros(2, np.int32), np.arange(2, dtype=np.int32), None, None)
    logits = network.logits(network.decode(tokens, rows, network.cross_kv(audio, layout)))
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten())
    loss.backward()

    theirs = WhisperForConditionalGeneration.from_pretrained(folder).requires_grad_(True)
    mel = torch.from_numpy(np.stack([their_mel(clip, 80).T for clip in clips]))
    their_loss = theirs(mel, decoder_input_ids=torch.from_numpy(tokens).long(), labels=labels).loss
    their_loss.backward()
    assert loss.item() == pytest.approx(their_loss.item(), rel=1e-5)

    # Saved as a checkpoint, their gradients take our names and joins.
    (folder / "model.safetensors").unlink()
    save_file({name: weight.grad for name, weight in theirs.named_parameters()}, folder / "model.safetensors")
    gradients = read_checkpoint(locate(folder))
    store = FloatStore(gradients.dims, lambda name: gradients.tensors[name].read())
    assert {name for _, names, _ in leaves.made for name in names} >= set(gradients.tensors)
    for kind, names, leaf in leaves.made:
        wanted = getattr(store, kind)(*names)
        assert np.abs(wanted).max() > 0
        np.testing.assert_allclose(leaf.grad, wanted, atol=1e-3 * np.abs(wanted).max(), err_msg=names[0])

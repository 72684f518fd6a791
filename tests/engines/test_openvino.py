"""The engines' contract through OpenVINO, which compiles graphs whole as on a GPU, but can use the CPU."""

import pytest

import stapes
from stapes.devices import installed
from stapes.engines.onnx import providers
from tests.support import engine_contract

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not installed.is_installed("onnx", "openvino"), reason="needs the extra openvino: see docs/gpus.md"
    ),
]


@pytest.fixture(scope="module")
def through_openvino():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(providers, "_openvino_name", lambda config: "CPU")
        with stapes.load("tiny", device="openvino", precision="f32") as model:
            yield model


@pytest.mark.parametrize("check", engine_contract.CHECKS, ids=lambda check: check.__name__)
def test_the_contract(through_openvino, check):
    assert through_openvino.device == "openvino:0"
    check(through_openvino)

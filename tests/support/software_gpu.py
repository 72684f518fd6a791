"""A real GPU provider for machines with no GPU: WebGPU on Mesa's software Vulkan."""

import os
import sys

import pytest

from stapes import ModelError
from stapes.devices import probe
from stapes.devices.candidates import Candidate
from stapes.engines.onnx.providers import SOFTWARE_ADAPTER


@pytest.fixture(scope="session")
def webgpu():
    """A plan on it. If VK_DRIVER_FILES names a driver, as it does in CI, that must work."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(SOFTWARE_ADAPTER, "1")
        try:
            yield probe.start(Candidate("onnx", "webgpu"), "f32", 1)
        except ModelError as error:
            if sys.platform == "linux" and "VK_DRIVER_FILES" in os.environ:
                raise
            pytest.skip(f"needs a GPU, or a newer lavapipe than Debian 12's (see docs/gpus.md): {error}")

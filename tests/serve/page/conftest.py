"""One headless Chromium, and one real server that needs a key."""

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from stapes.audio import read_audio
from tests.support.browser import CHROMIUM, KEY, visit
from tests.support.serving import Server, wav
from tests.support.waiting import PATIENCE_S


@pytest.fixture(scope="package")
def server():
    with Server("--max-upload", 20, "--threads", 1, key=KEY) as server:
        yield server


@pytest.fixture(scope="package")
def browser(sample, tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    microphone = tmp_path_factory.mktemp("microphone") / "speech.wav"
    microphone.write_bytes(wav(np.concatenate([np.zeros(16000), read_audio(sample), np.zeros(16000)])))
    flags = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={microphone}%noloop"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", *flags]) as browser,
    ):
        yield browser


@pytest.fixture
def context(browser, server):
    """No test may leave an error, break the page's policy, or reach another site."""
    with browser.new_context(permissions=["microphone"], has_touch=True) as context:
        context.set_default_timeout(1000 * PATIENCE_S)
        errors, addresses = [], []
        context.on("weberror", lambda error: errors.append(error.error.stack))
        context.on("console", lambda line: errors.append(line.text) if "Policy" in line.text else None)
        context.on("request", lambda request: addresses.append(request.url.removeprefix("blob:")))
        yield context
    assert not errors
    assert all(address.startswith(server.url) for address in addresses)


@pytest.fixture
def page(context, server):
    """With the key typed in."""
    return visit(context.new_page(), server)

"""Telling which moment of a recording a browser plays, from the sound that comes out of it."""

import numpy as np

SWEEP_S, _FIRST_HZ, _HZ_PER_S = 20, 400, 100
_HEARD = 2048
LEAD_IN_S = 0.05  # the page plays from this long before a word

# Through the page's own worklet, which drops nothing however busy the machine is.
LISTEN = """async () => {
    const context = new AudioContext({ sampleRate: 16000 });
    await context.audioWorklet.addModule("static/capture.js");
    const mono = { channelCount: 1, channelCountMode: "explicit" };
    const capture = new AudioWorkletNode(context, "capture", mono);
    context.createMediaElementSource(window.audio).connect(capture).connect(context.destination);
    window.heard = [];
    capture.port.onmessage = ({ data }) => window.heard.push(...data.filter(Boolean));
    await context.resume();
}"""
HAS_HEARD = f"window.heard.length > {2 * _HEARD}"


def sweep():
    """A tone whose pitch tells the time."""
    times = np.arange(SWEEP_S * 16000) / 16000
    return 0.3 * np.sin(2 * np.pi * (_FIRST_HZ * times + _HZ_PER_S * times**2 / 2))


def uneven_then_sweep(seconds):
    """Noise and silence, which a variable bit rate gives very different room, and at `seconds` the sweep."""
    noise = 0.2 * np.random.default_rng(0).standard_normal(seconds * 8000)
    return np.concatenate([noise, np.zeros_like(noise), sweep()])


def time_in_sweep(heard):
    """The time at which these samples began."""
    spectrum = np.abs(np.fft.rfft(np.asarray(heard[:_HEARD]) * np.hanning(_HEARD), 160_000))
    return (spectrum.argmax() / 10 - _FIRST_HZ) / _HZ_PER_S - _HEARD / 2 / 16000

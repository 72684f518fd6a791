"""How many windows the native engine keeps in flight."""

import pytest

from stapes.engines.native import footprint
from stapes.model.variants import VARIANTS
from stapes.ops.machine import free_memory


@pytest.mark.parametrize(
    ("name", "free_gb", "windows"),
    [("small", 1, 8), ("turbo", 1, 6), ("medium", 1, 4), ("medium", 8, 8)]
    + [("large-v3", free_gb, windows) for free_gb, windows in ((1, 2), (8, 5), (500, 8))],
)
def test_large_models_take_more_windows_where_memory_is_free(monkeypatch, name, free_gb, windows):
    monkeypatch.setattr(footprint, "free_memory", lambda: free_gb << 30)
    dims = VARIANTS[name].dims
    assert footprint.windows_in_flight(dims, dims.n_text_layer * 1500 * 2 * dims.n_text_state) == windows


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/pod/box", "pod/memory.max"), ("4:memory:/box", "memory/box/memory.limit_in_bytes")],
)
def test_a_containers_limit_bounds_free_memory(tmp_path, line, file):
    limit = tmp_path / "sys/fs/cgroup" / file
    for path, text in {tmp_path / "proc/self/cgroup": line, limit: "5000000\n"}.items():
        path.parent.mkdir(parents=True)
        path.write_text(text)
    assert free_memory(tmp_path) == 5_000_000
    limit.write_text("max\n")
    assert free_memory(tmp_path) > 5_000_000

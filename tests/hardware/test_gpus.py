import sys

import pytest

from stapes import hardware
from stapes.hardware import Gpu, amd, linux, nvidia, windows
from tests.support.fake_hardware import GB, DirectX, add_device, add_radeon, nvidia_driver, write
from tests.test_layers import loaded_by

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="describes Linux's sysfs")


@pytest.fixture(autouse=True)
def nothing_hidden(monkeypatch):
    for name in (
        "CUDA_VISIBLE_DEVICES",
        "HIP_VISIBLE_DEVICES",
        "ROCR_VISIBLE_DEVICES",
        "ROCM_PATH",
        amd.OVERRIDE,
    ):
        monkeypatch.delenv(name, raising=False)


@on_linux
def test_a_linux_laptop_with_two_gpus(tmp_path):
    add_device(tmp_path, "0000:00:02.0", 0x8086, 0x2786, driver="i915")
    add_device(tmp_path, "0000:00:0b.0", 0x8086, kind=0x120000)  # an NPU
    add_device(tmp_path, "0000:01:00.0", 0x10DE, 0x2786, kind=0x030200, driver="nouveau")
    add_device(tmp_path, "0000:01:00.1", 0x10DE, kind=0x040300)  # its sound
    add_device(tmp_path, "0000:03:00.0", 0x1A03)  # a management chip
    ids = "#\n10de  NVIDIA\n\t2786  AD104 [GeForce RTX 4070]\n"
    ids += "8086  Intel\n\t0001  Other\n8088  Next\n\t2786  No"
    write(tmp_path, "usr/share/misc/pci.ids", ids)
    intel, geforce = linux.list_gpus(tmp_path)
    assert intel[:3] == ("intel", "Intel GPU", False)
    assert geforce[:3] == ("nvidia", "NVIDIA GeForce RTX 4070", True)
    assert "nouveau" in geforce.trouble


@on_linux
def test_gpus_that_are_not_on_the_bus(tmp_path):
    assert linux.list_gpus(tmp_path) == []
    write(tmp_path, "usr/lib/wsl/lib/libcuda.so.1", "")
    write(tmp_path, "sys/class/drm/renderD128/device/uevent", "")
    (tmp_path / "sys/class/drm/renderD128/device/driver").symlink_to("../msm")
    assert [(gpu.vendor, gpu.discrete) for gpu in linux.list_gpus(tmp_path)] == [
        ("qualcomm", False),
        ("nvidia", True),
    ]


@on_linux
def test_what_rocm_needs(tmp_path, monkeypatch):
    add_radeon(tmp_path, node=2, bus=0x03, target=100301, vram=12 * GB)
    add_radeon(tmp_path, node=1, bus=0xC4, target=90012, vram=4 * GB)
    assert "/dev/kfd is missing" in linux.list_gpus(tmp_path)[0].trouble

    write(tmp_path, "dev/kfd", "")
    write(tmp_path, "opt/rocm/.info/version", "7.2.0-43")
    card, apu = linux.list_gpus(tmp_path)
    assert (card.gfx, card.discrete, card.number, card.free_bytes, card.trouble) == (
        "gfx1031",
        True,
        1,
        11.9 * GB,
        None,
    )
    assert (apu.gfx, apu.discrete, apu.number, apu.free_bytes) == ("gfx90c", False, 0, 7.9 * GB)
    assert amd.rocm_version(tmp_path) == "7.2.0"

    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1")
    assert [(gpu.gfx, gpu.number) for gpu in linux.list_gpus(tmp_path)] == [("gfx1031", 0)]
    monkeypatch.setattr(amd.os, "access", lambda path, mode: False)
    assert "usermod" in linux.list_gpus(tmp_path)[0].trouble


@pytest.mark.parametrize(
    ("gfx", "override"), [("gfx1031", "10.3.0"), ("gfx1103", "11.0.0"), ("gfx1100", None), ("gfx803", None)]
)
def test_the_override_that_a_card_needs(gfx, override):
    assert amd.needed_override(gfx) == override
    assert (amd.target_trouble(gfx) is None) == (gfx == "gfx1100")


def test_nvidias_driver_has_the_last_word(monkeypatch):
    listed = [Gpu("intel", "Iris", False), *(Gpu("nvidia", "NVIDIA GPU", True, number=n) for n in range(3))]
    cards = [
        (b"RTX 4090", b"0000:0A:00.0", 24 * GB, 20 * GB),
        (b"H100 MIG", b"0000:01:00.0", 10 * GB, 70 * GB),
    ]
    monkeypatch.setattr(nvidia, "_open", lambda name: nvidia_driver(cards))
    assert [(gpu.name, gpu.number, gpu.free_bytes) for gpu in nvidia.complete(listed)] == [
        ("Iris", 0, None),
        ("RTX 4090", 0, 20 * GB),
        ("H100 MIG", 1, 10 * GB),
    ]
    assert nvidia.complete(listed)[1].compute_capability == 6.1
    monkeypatch.setattr(nvidia, "_open", lambda name: nvidia_driver([], status=100))
    assert "does not start: no CUDA-capable device" in nvidia.complete(listed)[1].trouble
    monkeypatch.setattr(nvidia, "_open", lambda name: None)
    assert "not installed" in nvidia.complete(listed)[1].trouble


@on_linux
def test_a_gpu_that_the_user_hid_is_not_seen(monkeypatch):
    monkeypatch.setattr(linux, "list_gpus", lambda: [Gpu("nvidia", "NVIDIA GPU", True)])
    assert hardware.find_gpus()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not hardware.find_gpus()


@pytest.mark.parametrize("has_dxcore", [True, False])
def test_a_windows_laptop_with_two_gpus(has_dxcore):
    carve_out = 16 * GB if has_dxcore else GB // 2  # only DXCore tells a large one from a card's memory
    adapters = [
        ("AMD Radeon™ 8060S", 0x1002, carve_out, True),
        ("NVIDIA GeForce RTX 4060", 0x10DE, 8 * GB, False),
        ("Microsoft Basic Render Driver", 0x1414, 0, False),
    ]
    system = DirectX(adapters, has_dxcore)
    assert [(*gpu[:5], gpu.adapter) for gpu in windows.list_gpus(system.open)] == [
        ("amd", "AMD Radeon™ 8060S", False, carve_out, carve_out - 7, 0),
        ("nvidia", "NVIDIA GeForce RTX 4060", True, 8 * GB, 8 * GB - 7, 1),
    ]
    assert system.held == 0


def test_looking_for_gpus_loads_nothing_heavy():
    loaded = loaded_by("-c", "import stapes.hardware as h; h.find_gpus()")
    assert not loaded & {"numpy", "subprocess", "platform"}


@on_linux
def test_an_old_nvidia_card_is_known_without_its_driver(tmp_path):
    cards = {
        "GTX 970": (0x13C2, 5.0),
        "P100": (0x15F8, 6.0),
        "GTX 980 Ti": (0x17C8, 5.0),
        "GTX 1060": (0x1C03, 6.1),
        "V100": (0x1DB4, 7.0),
        "RTX 2080 Ti": (0x1E04, None),
    }
    for bus, (device, _) in enumerate(cards.values()):
        add_device(tmp_path, f"0000:0{bus}:00.0", 0x10DE, device)
    add_device(tmp_path, "0000:09:00.0", 0x8086, 0x1912)
    found = [gpu.compute_capability for gpu in linux.list_gpus(tmp_path)]
    assert found == [*(capability for _, capability in cards.values()), None]

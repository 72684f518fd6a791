"""Machines that we describe, as their kernels and drivers would."""

import ctypes
import struct
import uuid
from types import SimpleNamespace

from stapes.hardware import Gpu

GB = 10**9
IRIS = Gpu("intel", "Intel Iris Xe", False, free_bytes=8 * GB)
RTX = Gpu("nvidia", "NVIDIA RTX 4060", True, 8 * GB, 7 * GB)
RADEON = Gpu("amd", "AMD Radeon RX 6700 XT", True, 12 * GB, 11 * GB, gfx="gfx1031")
WINDOWS_LAPTOP = [IRIS._replace(adapter=0), RTX._replace(adapter=1)]


def write(root, name, text):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text(f"{text}\n")


def add_device(root, address, vendor, device=0x1234, kind=0x030000, driver=None, **files):
    folder = f"sys/bus/pci/devices/{address}"
    files |= {"class": f"{kind:#08x}", "vendor": f"{vendor:#06x}", "device": f"{device:#06x}"}
    for name, text in files.items():
        write(root, f"{folder}/{name}", text)
    if driver:
        (root / folder / "driver").symlink_to(f"../../drivers/{driver}")


def add_radeon(root, node, bus, target, vram):
    sizes = {"vram_total": vram, "vram_used": GB // 10, "gtt_total": 4 * GB, "gtt_used": 0}
    files = {f"mem_info_{name}": size for name, size in sizes.items()}
    add_device(root, f"0000:{bus:02x}:00.0", 0x1002, driver="amdgpu", **files)
    nodes = "sys/class/kfd/kfd/topology/nodes"
    write(root, f"{nodes}/0/properties", "cpu_cores_count 16\ngfx_target_version 0")
    write(
        root, f"{nodes}/{node}/properties", f"gfx_target_version {target}\nlocation_id {bus << 8}\ndomain 0"
    )


def nvidia_driver(cards, status=0):
    """Both of its libraries, for cards of (name, bus id, total bytes, free bytes)."""

    def put(target, value):
        getattr(target, "_obj", target).value = value
        return 0

    def memory(handle, out):
        out[1] = cards[handle.value - 1][3]
        return 0

    return SimpleNamespace(
        cuInit=lambda flags: status,
        cuGetErrorString=lambda status, out: put(out, b"no CUDA-capable device is detected"),
        cuDeviceGetCount=lambda out: put(out, len(cards)),
        cuDeviceGet=put,
        cuDeviceGetName=lambda out, size, device: put(out, cards[device.value][0]),
        cuDeviceGetPCIBusId=lambda out, size, device: put(out, cards[device.value][1]),
        cuDeviceGetLuid=lambda out, mask, device: 0,
        cuDeviceTotalMem_v2=lambda out, device: put(out, cards[device.value][2]),
        cuDeviceGetAttribute=lambda out, which, device: put(out, {75: 6, 76: 1}.get(which, 0)),
        nvmlInit_v2=lambda: 0,
        nvmlShutdown=lambda: 0,
        nvmlDeviceGetHandleByPciBusId_v2=lambda bus, out: put(out, 1 + [one[1] for one in cards].index(bus)),
        nvmlDeviceGetMemoryInfo=memory,
    )


class DirectX:
    """DXGI and DXCore as real tables of C functions, for adapters of (name, vendor, memory, integrated)."""

    def __init__(self, adapters, has_dxcore=True):
        self.held, self._kept = 0, []
        self._adapters, self._has_dxcore = adapters, has_dxcore

    def open(self, library):
        if library == "dxcore.dll" and not self._has_dxcore:
            raise OSError("no such module")
        return SimpleNamespace(
            CreateDXGIFactory1=lambda iid, out: self._give(out, {12: self._enumerate}),
            DXCoreCreateAdapterFactory=lambda iid, out: self._give(out, {4: self._by_luid}),
        )

    def _give(self, out, methods):
        table = (ctypes.c_void_p * 16)()
        for place, method in (methods | {2: self._release}).items():
            count = method.__code__.co_argcount - hasattr(method, "__self__")
            self._kept.append(ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * count)(method))
            table[place] = ctypes.cast(self._kept[-1], ctypes.c_void_p)
        self._kept += [table, this := ctypes.pointer(table)]
        ctypes.cast(out, ctypes.POINTER(ctypes.c_void_p))[0] = ctypes.addressof(this)
        self.held += 1
        return 0

    def _release(self, this):
        self.held -= 1
        return 0

    def _enumerate(self, this, number, out):
        if (number := (number or 0) & 0xFFFFFFFF) >= len(self._adapters):
            return -0x7785FFFE  # DXGI_ERROR_NOT_FOUND
        name, vendor, size, _ = self._adapters[number]
        description = struct.pack(
            "<256s4I3QqI", name.encode("utf-16-le"), vendor, 0, 0, 0, size, 0, 0, number, 0
        )

        def as_adapter_3(this, iid, out):
            if ctypes.string_at(iid, 16) != uuid.UUID("645967A4-1392-4310-A798-8053CE3E93FD").bytes_le:
                return -1
            return self._give(
                out, {14: lambda this, node, group, out: _fill(out, struct.pack("<QQ", size, 7))}
            )

        return self._give(out, {0: as_adapter_3, 10: lambda this, out: _fill(out, description)})

    def _by_luid(self, this, luid, iid, out):
        integrated = self._adapters[ctypes.string_at(luid, 1)[0]][3]
        return self._give(out, {6: lambda this, which, size, out: _fill(out, bytes([integrated]))})


def _fill(address, data):
    ctypes.memmove(address, data, len(data))
    return 0

"""Vulkan's adapters, which are what WebGPU runs on under Linux."""

import ctypes
import struct
import sys
from typing import NamedTuple

from stapes.hardware.gpu import PCI_VENDORS, Gpu, Vendor

_INSTANCE_CREATE_INFO = 1
_DISCRETE, _SOFTWARE = 2, 4  # of VkPhysicalDeviceType
_MOST_ADAPTERS = 64
_HEAP_COUNT_AT, _DEVICE_LOCAL = 260, 1


class Adapter(NamedTuple):
    vendor: Vendor
    name: str
    discrete: bool
    software: bool
    local_bytes: int

    def may_be(self, gpu: Gpu) -> bool:
        return not self.software and (self.vendor, self.discrete) == (gpu.vendor, gpu.discrete)


def list_adapters() -> list[Adapter]:
    try:
        vulkan = ctypes.CDLL("libvulkan.so.1")
    except OSError:
        return []
    instance, wishes = ctypes.c_void_p(), (ctypes.c_uint32 * 16)(_INSTANCE_CREATE_INFO)
    if vulkan.vkCreateInstance(wishes, None, ctypes.byref(instance)):
        return []
    count, handles = ctypes.c_uint32(_MOST_ADAPTERS), (ctypes.c_void_p * _MOST_ADAPTERS)()
    failed = vulkan.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), handles) < 0
    adapters = [] if failed else [_describe(vulkan, ctypes.c_void_p(one)) for one in handles[: count.value]]
    vulkan.vkDestroyInstance(instance, None)
    return adapters


def complete(gpus: list[Gpu]) -> list[Gpu]:
    """Fill in the memory of Intel's cards, of which their driver tells sysfs nothing."""
    unknown = [gpu for gpu in gpus if gpu.vendor == "intel" and gpu.discrete and gpu.total_bytes is None]
    adapters = list_adapters() if unknown and sys.platform == "linux" else []
    sizes = {gpu: one.local_bytes for gpu in unknown for one in adapters if one.may_be(gpu)}
    return [
        gpu._replace(total_bytes=sizes[gpu], free_bytes=sizes[gpu]) if gpu in sizes else gpu for gpu in gpus
    ]


def _describe(vulkan: ctypes.CDLL, handle: ctypes.c_void_p) -> Adapter:
    properties, memory = (ctypes.c_uint64 * 256)(), (ctypes.c_uint64 * 128)()
    vulkan.vkGetPhysicalDeviceProperties(handle, properties)
    vulkan.vkGetPhysicalDeviceMemoryProperties(handle, memory)
    vendor, kind, name = struct.unpack_from("=8xI4xI256s", properties)
    (count,) = struct.unpack_from("=I", memory, _HEAP_COUNT_AT)
    heaps = [struct.unpack_from("=QI", memory, _HEAP_COUNT_AT + 4 + 16 * heap) for heap in range(count)]
    return Adapter(
        PCI_VENDORS.get(vendor, "other"),
        name.partition(b"\0")[0].decode(errors="replace"),
        kind == _DISCRETE,
        kind == _SOFTWARE,
        max((size for size, flags in heaps if flags & _DEVICE_LOCAL), default=0),
    )

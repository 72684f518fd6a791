"""Finding GPUs on Windows, through DXGI, whose numbers are DirectML's."""

import ctypes
import struct
from collections.abc import Callable
from contextlib import ExitStack
from itertools import count

from stapes.hardware.gpu import PCI_VENDORS, Gpu, capability_before_turing

_DXGI_FACTORY_1 = "770aae78-f26f-4dba-a829-253c83d1b387"
_DXGI_ADAPTER_3 = "645967a4-1392-4310-a798-8053ce3e93fd"
_DXCORE_FACTORY = "78ee5945-c36e-4b13-a669-005dd11c0f06"
_DXCORE_ADAPTER = "f0db4c7f-fe5a-42a2-bd62-f2a6cf6fc83e"
# Places in those interfaces' tables of methods.
_QUERY_INTERFACE, _RELEASE = 0, 2
_ENUM_ADAPTERS_1, _GET_DESC_1, _QUERY_VIDEO_MEMORY_INFO = 12, 10, 14
_GET_ADAPTER_BY_LUID, _GET_PROPERTY = 4, 6

_DESCRIPTION = struct.Struct("@256sII8xN2N8sI4x")  # DXGI_ADAPTER_DESC1
_SOFTWARE_FLAG, _MICROSOFT = 2, 0x1414
_IS_INTEGRATED = 12
_LARGEST_USUAL_CARVE_OUT = 1 << 30

_Pointer = ctypes.c_void_p


def list_gpus(open_library: Callable[[str], ctypes.CDLL] = ctypes.CDLL) -> list[Gpu]:
    gpus: list[Gpu] = []
    with ExitStack() as held:

        def create(library: str, function: str, interface: str) -> _Pointer:
            made = _Pointer()
            try:
                getattr(open_library(library), function)(_guid(interface), ctypes.byref(made))
            except OSError:  # DXCore came with Windows 10 2004
                return made
            return _hold(held, made)

        dxgi = create("dxgi.dll", "CreateDXGIFactory1", _DXGI_FACTORY_1)
        dxcore = create("dxcore.dll", "DXCoreCreateAdapterFactory", _DXCORE_FACTORY)
        for number in count():
            if not (adapter := _get(held, dxgi, _ENUM_ADAPTERS_1, ctypes.c_uint(number))):
                break
            gpu = _describe(held, adapter, dxcore, number)
            # A virtual screen shows the adapter that draws it a second time.
            if gpu and all(gpu.address != other.address for other in gpus):
                gpus.append(gpu)
    # The vendors' runtimes count an integrated GPU first.
    order = sorted(gpus, key=lambda gpu: gpu.discrete)
    return [
        gpu._replace(number=[one for one in order if one.vendor == gpu.vendor].index(gpu)) for gpu in gpus
    ]


def _describe(held: ExitStack, adapter: _Pointer, dxcore: _Pointer, number: int) -> Gpu | None:
    description = ctypes.create_string_buffer(_DESCRIPTION.size)
    if not _call(adapter, _GET_DESC_1, ctypes.byref(description)):
        return None
    name, vendor_id, device_id, dedicated, _, _, luid, flags = _DESCRIPTION.unpack(description.raw)
    if flags & _SOFTWARE_FLAG or vendor_id == _MICROSOFT:
        return None

    integrated = ctypes.c_bool(dedicated <= _LARGEST_USUAL_CARVE_OUT)
    same = _get(held, dxcore, _GET_ADAPTER_BY_LUID, ctypes.c_char_p(luid), _guid(_DXCORE_ADAPTER))
    _call(same, _GET_PROPERTY, ctypes.c_uint(_IS_INTEGRATED), ctypes.c_size_t(1), ctypes.byref(integrated))

    memory, first = (ctypes.c_uint64 * 4)(), ctypes.c_uint(0)  # this process's budget, and its use
    newer = _get(held, adapter, _QUERY_INTERFACE, _guid(_DXGI_ADAPTER_3))
    known = _call(newer, _QUERY_VIDEO_MEMORY_INFO, first, first, ctypes.byref(memory))
    vendor = PCI_VENDORS.get(vendor_id, "other")
    return Gpu(
        vendor,
        name.decode("utf-16-le", "replace").partition("\0")[0].strip(),
        not integrated,
        dedicated or None,
        max(0, memory[0] - memory[1]) if known else None,
        adapter=number,
        address=luid.hex(),
        compute_capability=capability_before_turing(vendor, device_id),
    )


def _call(this: _Pointer, place: int, *arguments: object) -> bool:
    """Call a COM method by its place in the vtable. Return False if it fails, or the object is null."""
    if not this:
        return False
    table = ctypes.cast(this, ctypes.POINTER(ctypes.POINTER(_Pointer)))[0]
    return bool(ctypes.CFUNCTYPE(ctypes.c_int32)(table[place])(this, *arguments) >= 0)


def _get(held: ExitStack, this: _Pointer, place: int, *arguments: object) -> _Pointer:
    """Return the object that a COM method gives through its last argument, or null."""
    given = _Pointer()
    _call(this, place, *arguments, ctypes.byref(given))
    return _hold(held, given)


def _hold(held: ExitStack, this: _Pointer) -> _Pointer:
    held.callback(_call, this, _RELEASE)
    return this


def _guid(text: str) -> ctypes.c_char_p:
    first, second, third, *rest = map(bytes.fromhex, text.split("-"))
    return ctypes.c_char_p(b"".join([first[::-1], second[::-1], third[::-1], *rest]))

"""What a failing disk, or a copy that keeps dates, does to a file."""

import os


def replace_keeping_date(path, data):
    """Put other bytes there, as a new file, since a model that was loaded may still map the old one."""
    status = path.stat()
    path.unlink()
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def zero_a_stretch(path, at=0.3, size=1 << 20):
    data = bytearray(path.read_bytes())
    begin = int(at * len(data))
    end = min(begin + size, begin + len(data) // 8)
    assert any(data[begin:end])
    data[begin:end] = bytes(end - begin)
    replace_keeping_date(path, data)

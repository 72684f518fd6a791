"""What a file's own bytes tell, where FFmpeg says nothing or only "invalid data"."""

from collections.abc import Iterator

from stapes.audio import mp3
from stapes.audio.source import ByteSource

ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
OGG_END_OF_STREAM = 4
EBML = b"\x1a\x45\xdf\xa3"
MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
MATROSKA_CLUSTER = b"\x1f\x43\xb6\x75"
MP4_FIRST_BOXES = (b"ftyp", b"styp", b"moov", b"mdat", b"free", b"wide", b"skip")
PLAYLISTS = (b"#EXTM3U", b"ffconcat", b"[playlist]")
TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICSBEGIN")


def refuse_text(source: ByteSource) -> None:
    head = source.peek(0, 4096).removeprefix(b"\xef\xbb\xbf").lstrip()
    if head.startswith(PLAYLISTS):
        raise source.error("is a playlist, not a recording: name the files that it lists")
    # Quiet headerless telephone audio can be all letters too, but it has no lines.
    if b"\n" in head and all(32 <= byte < 127 or byte in b"\t\n\r" for byte in head):
        raise source.error("is text, not a recording")


def can_stream(source: ByteSource) -> bool:
    """Whether FFmpeg reads this format from a pipe just as it does from a file."""
    head = source.peek(0, 377)
    is_mpeg_audio = head[:1] == b"\xff" and head[1:2] >= b"\xe0"
    if is_mpeg_audio or head.startswith(b"ID3"):
        return mp3.stated_duration_s(source) is None  # FFmpeg trims a finished MP3 only if it knows the size
    is_transport_stream = head[::188] == b"GGG"
    return head.startswith((b"OggS", b"fLaC", EBML)) or is_transport_stream


def is_only_headers(source: ByteSource) -> bool:
    """Whether this is a whole MP3, Ogg or Matroska file with no samples, which FFmpeg refuses to open."""
    data = source.peek(0, 8192)
    if len(data) == 8192:
        return False
    if data.startswith(b"OggS"):
        page = _last_ogg_page(data)
        return page is not None and not any(page[6:14]) and len(page) < len(data)
    if data.startswith(EBML):
        segment = data.find(MATROSKA_SEGMENT)
        body, length = _ebml_element(data, max(0, segment))
        return length == len(data) - body and MATROSKA_CLUSTER not in data
    return mp3.is_only_its_tag(source)


def lacks_mp4_index(source: ByteSource) -> bool:
    if source.size is None or source.peek(4, 4) not in MP4_FIRST_BOXES:
        return False
    return not any(kind == b"moov" and end <= source.size for kind, end in _mp4_boxes(source))


def is_cut_off(format_name: str, source: ByteSource, head: bytes) -> bool:
    """Whether the file stops in the middle of its own structure. A pipe must have been read to its end."""
    size, tail = source.ending()
    if format_name == "mov" and source.size is not None:
        kind, end = b"", 0
        for kind, end in _mp4_boxes(source):  # noqa: B007 - only the last one counts
            pass
        return kind == b"moof" or (kind == b"mdat" and end > size)
    if format_name == "ogg":
        page = _last_ogg_page(tail)
        return page is None or not page[5] & OGG_END_OF_STREAM
    if format_name == "matroska":
        return _matroska_is_cut_off(head, tail, size)
    if format_name == "mpegts":
        return all(size % packet_bytes for packet_bytes in (188, 192, 204))
    return _stated_size(format_name, source, head) > size


def _stated_size(format_name: str, source: ByteSource, head: bytes) -> int:
    """Return the least size that the file has if it is whole, or 0 if it does not say."""
    if format_name == "au" and head[8:12] != b"\xff" * 4:
        return int.from_bytes(head[4:8]) + int.from_bytes(head[8:12])
    if format_name == "avi" and head[4:8] != b"\xff" * 4:
        return 8 + int.from_bytes(head[4:8], "little")
    if format_name == "w64":
        return max(0, int.from_bytes(head[16:24], "little", signed=True))
    if format_name == "asf" and (at := head.find(ASF_PROPERTIES)) > 0:
        return int.from_bytes(head[at + 40 : at + 48], "little")
    if format_name == "caf" and source.size is not None:
        end = 8
        while len(chunk := source.peek(end, 12)) == 12 and int.from_bytes(chunk[4:], signed=True) > 0:
            end += 12 + int.from_bytes(chunk[4:])
        return end
    return 0


def _mp4_boxes(source: ByteSource) -> Iterator[tuple[bytes, int]]:
    """Yield the type and the end of each top-level box."""
    offset = 0
    while len(box := source.peek(offset, 16)) >= 8:
        size = int.from_bytes(box[:4])
        size = int.from_bytes(box[8:]) if size == 1 else size or (source.size or 0) - offset
        if size < 8:
            return
        offset += size
        yield box[4:8], offset


def _last_ogg_page(tail: bytes) -> bytes | None:
    """Return the last Ogg page, or None if it is not whole."""
    page = tail[max(0, tail.rfind(b"OggS\0")) :]
    if len(page) < 27:
        return None
    body = 27 + page[26]
    return page if len(page) >= body + sum(page[27:body]) else None


def _matroska_is_cut_off(head: bytes, tail: bytes, size: int) -> bool:
    segment = head.find(MATROSKA_SEGMENT)
    body, length = _ebml_element(head, max(0, segment))
    if length:
        return body + length > size
    # Browsers and killed recorders leave the size open, so see whether the last cluster is whole.
    offset = tail.rfind(MATROSKA_CLUSTER)
    while 0 <= offset < len(tail):
        body, length = _ebml_element(tail, offset)
        offset = body + (length or 0)
    return offset > len(tail)


def _ebml_element(data: bytes, offset: int) -> tuple[int, int | None]:
    """Return where an element's body begins, and its length unless that was left open."""
    offset += 9 - data[offset].bit_length()
    if offset >= len(data):
        return offset + 1, None
    width = 9 - data[offset].bit_length()
    mask = (1 << 7 * width) - 1
    length = int.from_bytes(data[offset : offset + width]) & mask
    return offset + width, None if length == mask else length

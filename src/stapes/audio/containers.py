"""What a file's own bytes tell, where FFmpeg says nothing or only "invalid data"."""

import re
from collections.abc import Iterator

from stapes.audio import mp3
from stapes.audio.source import ByteSource

ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
OGG_BEGINNING_OF_STREAM, OGG_END_OF_STREAM = 2, 4
EBML = b"\x1a\x45\xdf\xa3"
MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
MATROSKA_CLUSTER = b"\x1f\x43\xb6\x75"
MP4_FIRST_BOXES = (b"ftyp", b"styp", b"moov", b"mdat", b"free", b"wide", b"skip")
PLAYLISTS = (b"#EXTM3U", b"ffconcat", b"[playlist]")
ASF_HEADER = bytes.fromhex("3026b2758e66cf11")
W64_HEADER = bytes.fromhex("726966662e91cf11")
WTV_HEADER = bytes.fromhex("b7d800203749da11")
SIGNATURES = (
    rb"(?s)(?:RIFF|RIFX|RF64|BW64)....(?:WAVE|AVI )|FORM....AIF[FC]|\0\0..ftyp|OggS\0\x02|fLaC.\0\0\x22"
    rb"|caff\0|\.snd\0|FLV\x01.\0|TTA1.\0|wvpk.....\x04|Creative Voice|\x1a\x45\xdf\xa3.{1,8}\x42\x86|"
    + b"|".join(map(re.escape, (ASF_HEADER, W64_HEADER, WTV_HEADER)))
)
"""How files begin, in enough bytes that compressed audio does not match by chance."""
MAX_PACKET_BYTES = 1 << 18
MAX_OGG_PAGE_BYTES = 1 << 16
UNREAD_AUDIO = "holds more audio, which cannot be decoded with the rest: it seems to be files joined"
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
        body, length = ebml_element(data, max(0, segment))
        return length == len(data) - body and MATROSKA_CLUSTER not in data
    return mp3.is_only_its_tag(source)


def lacks_mp4_index(source: ByteSource) -> bool:
    if source.size is None or source.peek(4, 4) not in MP4_FIRST_BOXES:
        return False
    return not any(kind == b"moov" and end <= source.size for kind, end in _mp4_boxes(source))


def next_file(source: ByteSource) -> int | None:
    """Return where another file begins, if one was joined to the end that this one states."""
    assert source.size is not None
    end = _stated_end(source)
    for offset in (end, end + 1) if end else ():  # an odd size is padded
        if offset < source.size and _begins_a_file(source.view(offset)):
            return offset
    return None


def has_unread_audio(format_name: str, source: ByteSource, last_packet: range) -> bool:
    """Whether more than an index, tags or padding follows the last packet, which lies at these offsets."""
    if source.size is None:
        return False
    if format_name in ("aiff", "w64"):  # a recorder that died left an old size
        after = source.peek(_stated_end(source) or source.size, 4096)
        return len(after) == 4096 and any(after) and not after.startswith(TAGS)
    if format_name not in ("flac", "flv", "tta", "voc", "wtv", "wv"):
        return False
    # These state no size at which to look for the next file. FLAC's last packet may take in what follows it.
    offset = last_packet.start if format_name == "flac" else last_packet.stop
    starts = re.finditer(SIGNATURES + rb"|ID3|\xff[\xe2-\xfb]", source.peek(offset, MAX_PACKET_BYTES))
    return any(_begins_a_file(source.view(offset + start.start())) for start in starts)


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


def has_signature(source: ByteSource, offset: int) -> bool:
    head = source.peek(offset, 16)
    return bool(head and re.match(SIGNATURES, head))


def _begins_a_file(source: ByteSource) -> bool:
    return has_signature(source, 0) or mp3.is_recognised(source)


def _stated_end(source: ByteSource) -> int:
    """Return where the file says that it ends, or 0 if it does not. The format is told by its first bytes."""
    head = source.peek(0, 4096)
    if head.startswith((b"RIFF", b"RIFX", b"FORM")):
        return 8 + int.from_bytes(head[4:8], "little" if head.startswith(b"RIFF") else "big")
    if head.startswith((b"RF64", b"BW64")):
        return 8 + int.from_bytes(head[20:28], "little")
    if head.startswith(EBML) and (segment := head.find(MATROSKA_SEGMENT)) > 0:
        body, length = ebml_element(head, segment)
        return body + length if length else 0
    if head.startswith(b"OggS"):
        return _ogg_link_end(source, head)
    if head[4:8] in MP4_FIRST_BOXES:
        ends = (end for _, end in _mp4_boxes(source) if end < (source.size or 0))
        return next((end for end in ends if _begins_a_file(source.view(end))), 0)
    for signature, name in ((b".snd", "au"), (b"caff", "caf"), (W64_HEADER, "w64"), (ASF_HEADER, "asf")):
        if head.startswith(signature):
            return _stated_size(name, source, head)
    return 0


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
            if _begins_a_file(source.view(end)):
                break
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


def _ogg_link_end(source: ByteSource, head: bytes) -> int:
    """Return where the first link of an Ogg chain ends. FFmpeg follows a chain only while its rate stays."""
    assert source.size is not None
    tail = source.peek(max(0, source.size - MAX_OGG_PAGE_BYTES), MAX_OGG_PAGE_BYTES)
    last = _last_ogg_page(tail)
    if last and b"OggS\0\x02" + bytes(8) + last[14:18] in head and _ogg_page_bytes(last) == len(last):
        return 0  # it ends in a stream that it began with, which spares reading every page
    offset, begun = 0, False
    while len(page := source.peek(offset, 27 + 255)) >= 27 and page.startswith(b"OggS"):
        if not page[5] & OGG_BEGINNING_OF_STREAM:
            begun = True
        elif begun:
            break
        offset += _ogg_page_bytes(page)
    return offset


def _ogg_page_bytes(page: bytes) -> int:
    return 27 + page[26] + sum(page[27 : 27 + page[26]])


def _last_ogg_page(tail: bytes) -> bytes | None:
    """Return the last Ogg page, or None if it is not whole."""
    page = tail[max(0, tail.rfind(b"OggS\0")) :]
    return page if len(page) >= 27 and len(page) >= _ogg_page_bytes(page) else None


def _matroska_is_cut_off(head: bytes, tail: bytes, size: int) -> bool:
    segment = head.find(MATROSKA_SEGMENT)
    body, length = ebml_element(head, max(0, segment))
    if length:
        return body + length > size
    # Browsers and killed recorders leave the size open, so see whether the last cluster is whole.
    offset = tail.rfind(MATROSKA_CLUSTER)
    while 0 <= offset < len(tail):
        body, length = ebml_element(tail, offset)
        offset = body + (length or 0)
    return offset > len(tail)


def ebml_element(data: bytes, offset: int) -> tuple[int, int | None]:
    """Return where an element's body begins, and its length unless that was left open."""
    offset += 9 - data[offset].bit_length()
    if offset >= len(data):
        return offset + 1, None
    width = 9 - data[offset].bit_length()
    mask = (1 << 7 * width) - 1
    length = int.from_bytes(data[offset : offset + width]) & mask
    return offset + width, None if length == mask else length

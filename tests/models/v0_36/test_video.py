"""Frames that sampling skips are not decoded, and those that it takes are the official wheel's."""

import functools
import hashlib
import importlib
import random
import re
import struct
from fractions import Fraction
from unittest import mock

import cv2
import pytest
from vllm.multimodal.media import ImageMediaIO, VideoMediaIO

from modelcheck.chats import switched_off
from modelcheck.encoded import pan, remuxed, video_file
from modelcheck.official import on_stock

RELEASES = ">=0.36.dev0"
FRAMES = 90


def clip(x264="keyint=25", **options):
    return video_file(pan(96, 64, FRAMES), **{"encoder": {"x264-params": x264}, **options})


def edited(file, box, offset, layout, *values):
    """With other values at an offset into a box's body."""
    at = file.rindex(box) + 4 + offset
    return file[:at] + struct.pack(layout, *values) + file[at + struct.calcsize(layout) :]


def uneven(packet, number):
    packet.pts, packet.dts = (time + max(0, time - 20000) * 2 for time in (packet.pts, packet.dts))


def times_lost(packet, number):
    packet.pts = packet.dts = 512 * number


def holed(packet, number):
    return number == 26 and bytes(packet)[: packet.size // 2].ljust(packet.size, b"\0")


def other_colours():
    """The second group brings parameters of its own."""
    other = clip("keyint=25:colormatrix=bt709:fullrange=on")
    at = other.rindex(b"avcC") + 10
    sequence = bytes(2) + other[at : at + 2 + int.from_bytes(other[at : at + 2])]
    return lambda packet, number: number == 25 and sequence + bytes(packet)


def swapped(packet, number):
    packet.dts -= 512
    packet.pts += {1: 512, 2: -512}.get(number, 0)


def with_wide_offsets(file):
    """Its one chunk's offset in 64 bits, as cameras write it."""
    for box in (b"moov", b"trak", b"mdia", b"minf", b"stbl"):
        at = file.rindex(box)
        file = edited(file, box, -8, ">I", int.from_bytes(file[at - 4 : at]) + 4)
    at = file.rindex(b"stco") - 4
    return file[:at] + struct.pack(">I4s3I", 24, b"co64", 0, 1, 0) + file[at + 16 :]


def with_colours(file):
    """In the container alone, where a box of the same size was."""
    at = file.rindex(b"btrt")
    return file[:at] + b"colrnclx" + struct.pack(">3H2B", 1, 1, 1, 0, 0) + file[at + 16 :]


@functools.cache
def files():
    plain = clip()
    thinned = {
        "plain": plain,
        "baseline": clip(encoder={"profile": "baseline", "x264-params": "keyint=20"}),
        "wide offsets": with_wide_offsets(plain),
        "one group": clip("keyint=250"),
        "no B-frames": clip("keyint=20:bframes=0"),
        "open groups": clip("keyint=25:open-gop=1"),
        "many references": clip("keyint=40:ref=8:bframes=8:b-pyramid=strict:direct=temporal:weightb=1"),
        "slices": clip("keyint=25:slices=3:aud=1"),
        "29.97": clip(rate=Fraction(30000, 1001)),
        "QuickTime": clip(container="mov"),
        "no edit list": clip(muxer={"use_editlist": "0"}),
        "negative delays": clip(muxer={"movflags": "negative_cts_offsets"}),
        "colours in the stream": clip("keyint=25:colormatrix=bt709:fullrange=on"),
        "colours in the container": with_colours(plain),
        "turned": edited(plain, b"tkhd", 40, ">5i", 0, 1 << 16, 0, -(1 << 16), 0),
        "upside down": edited(plain, b"tkhd", 40, ">5i", -(1 << 16), 0, 0, 0, -(1 << 16)),
        "with sound": remuxed(plain, sound=True),
        "uneven rate": remuxed(plain, uneven),
    }
    others = {
        "interlaced": clip("keyint=25:interlaced=1"),
        "messages in each frame": clip("keyint=25:pic-struct=1"),
        "start trimmed": edited(plain, b"elst", 8, ">2i", 2500, 1024 + 15 * 512),
        "end trimmed": edited(plain, b"elst", 8, ">i", 2800),
        "last frame trimmed": edited(plain, b"elst", 8, ">i", 2950),
        "times lost": remuxed(plain, times_lost),
        "times lost, no pyramid": remuxed(clip("keyint=25:b-pyramid=none"), times_lost),
        "times wrong": remuxed(
            plain, lambda packet, _: setattr(packet, "pts", packet.pts + 700 * (packet.pts == 3072))
        ),
        "times swapped": remuxed(clip("keyint=25:bframes=0"), swapped),
        "fragments": clip(muxer={"movflags": "frag_keyframe+empty_moov"}),
        "Matroska": clip(container="matroska"),
        "MPEG-4": clip(codec="mpeg4", encoder={}),
        "cut short": plain[: len(plain) // 2],
        "joined clips": remuxed(clip("keyint=25:scenecut=0"), other_colours()),
        "no video": b"Not a video",
    }
    return thinned, others


def loaded(file, settings):
    try:
        frames, about = VideoMediaIO(ImageMediaIO(), **settings).load_bytes(file).media
    except Exception as error:
        return repr(error)
    return frames.shape, hashlib.sha256(frames.tobytes()).hexdigest(), about


def all_loaded(cases):
    return {name: loaded(*case) for name, case in cases.items()}


class Counted:
    """A capture that counts the frames which it is asked to decode."""

    frames, real = 0, cv2.VideoCapture

    def __init__(self, *args):
        self._arguments, self._capture = args, Counted.real(*args)

    def grab(self):
        Counted.frames += 1
        return self._capture.grab()

    def __getattr__(self, name):
        return getattr(self._capture, name)


def decoded_frames(file):
    with mock.patch.object(cv2, "VideoCapture", Counted), mock.patch.object(Counted, "frames", 0):
        assert loaded(file, {"num_frames": 4})[0][0] >= 3
        return Counted.frames


@pytest.mark.proof
def test_frames_that_nothing_needs_are_not_decoded():
    counts = {name: decoded_frames(file) for name, file in files()[0].items()}
    assert {name: count for name, count in counts.items() if count > 0.7 * FRAMES} == {}


def test_the_switch_decodes_them_all():
    with switched_off():
        assert decoded_frames(files()[0]["plain"]) >= FRAMES


def test_damaged_clips_are_decoded_whole():
    """Their pixels cannot be compared: on stock, too, they depend on the timing of the decoder's threads."""
    plain = clip("keyint=25:scenecut=0")
    for change in (holed, lambda _, number: number == 25):
        assert decoded_frames(remuxed(plain, change)) >= FRAMES - 1


@pytest.mark.parametrize(
    "settings",
    [
        {"num_frames": 1},
        {"num_frames": 3},
        {"num_frames": 30},
        {"num_frames": -1},
        {"video_backend": "qwen3_vl"},
        {"video_backend": "opencv_dynamic", "fps": 3},
        {"video_backend": "glm5next"},
        {"num_frames": 7, "frame_recovery": True},
    ],
    ids=str,
)
def test_the_frames_are_stocks(settings):
    cases = {name: (file, settings) for group in files() for name, file in group.items()}
    found = all_loaded(cases)
    assert found == on_stock(all_loaded, cases)
    assert all(not isinstance(found[name], str) for name in files()[0])
    assert len({found[name][1] for name in ("plain", "colours in the container", "turned", "upside down")}) == 4


@pytest.mark.needs_patch("h264-needed-frames")
def test_damage_to_the_tables_gives_stocks_frames_or_stocks_error():
    """Of those files that are not left to stock's code. On some others OpenCV ends the process."""
    h264 = importlib.import_module("vllm.multimodal.video_decoders.h264")
    short = video_file(pan(96, 64, 20), encoder={"x264-params": "keyint=8"})
    rng, plain, cases = random.Random(0), remuxed(short, sound=True), {}
    boxes = [found.start() for found in re.finditer(b"mvhd|tkhd|elst|mdhd|stts|stss|ctts|stsc|stsz|stco", plain)]
    for _ in range(400):
        at = rng.choice(boxes) + rng.randrange(-4, 24)
        value = rng.choice((0, 1, 255, plain[at] ^ 1 << rng.randrange(8)))
        if h264.H264Video.open(file := plain[:at] + bytes([value]) + plain[at + 1 :]) and file != plain:
            cases[at, value] = file, {"num_frames": 5}
    assert len(cases) > 30
    assert all_loaded(cases) == on_stock(all_loaded, cases)


@pytest.mark.needs_patch("h264-needed-frames")
def test_files_of_very_many_parts_are_left_to_the_decoder():
    h264 = importlib.import_module("vllm.multimodal.video_decoders.h264")
    plain, filler = files()[0]["plain"], struct.pack(">I3B", 3, 12, 0xFF, 0x80)
    for count, is_thinned in ((2, True), (2000, False)):
        boxes = plain + struct.pack(">I4s", 8, b"free") * count
        units = remuxed(plain, lambda packet, number, count=count: number == 3 and bytes(packet) + filler * count)
        assert [h264.H264Video.open(file) is not None for file in (boxes, units)] == [is_thinned] * 2


@pytest.mark.needs_patch("h264-needed-frames")
def test_frames_that_the_thinned_clip_cannot_give_are_left_to_stocks_code():
    h264 = importlib.import_module("vllm.multimodal.video_decoders.h264")
    read = importlib.import_module("vllm.multimodal.video_decoders.opencv")._read_needed_frames
    video = h264.H264Video.open(files()[0]["plain"])
    assert read(video, [0, FRAMES - 1], 96, 64).shape == (2, 64, 96, 3)
    assert [read(video, wanted, 96, 64) for wanted in ([], [-1, 0], [0, FRAMES])] == [None] * 3
    assert read(video, [0], 64, 96) is None


def test_a_generated_clip_has_the_same_bytes_whatever_was_in_memory():
    rng, files = random.Random(0), set()
    for _ in range(30):
        noise = [rng.randbytes(rng.randrange(60_000)) for _ in range(200)]
        del noise
        files.add(video_file(pan(96, 64, 24), 12))
    assert len(files) == 1


class Failing(Counted):
    """A capture with the one fault that `fault` names."""

    fault = None

    def grab(self):
        return super().grab() and self.fault != "grab"

    def retrieve(self):
        return self.fault != "retrieve", self._capture.retrieve()[1]

    def get(self, name):
        return self._capture.get(name) + (name == self.fault)


@pytest.mark.needs_patch("h264-needed-frames")
def test_a_decoder_that_disagrees_with_the_tables_is_not_trusted():
    opencv = importlib.import_module("vllm.multimodal.video_decoders.opencv")
    plain, settings = files()[0]["plain"], {"num_frames": 4}
    video, right = opencv.H264Video.open(plain), loaded(plain, settings)
    with mock.patch.object(opencv, "_read_needed_frames", return_value=None) as read:
        assert (loaded(plain, settings), read.call_count) == (right, 1)
        with mock.patch.object(cv2, "VideoCapture", Failing):
            with mock.patch.object(Failing, "fault", cv2.CAP_PROP_FRAME_COUNT):
                assert opencv._demux(plain, video) == (None, None)
                loaded(plain, settings)
            assert read.call_count == 1
    for fault in (None, "grab", "retrieve", cv2.CAP_PROP_POS_MSEC):
        with mock.patch.object(cv2, "VideoCapture", Failing), mock.patch.object(Failing, "fault", fault):
            assert (opencv._read_needed_frames(video, [0], 96, 64) is None) == (fault is not None)
    assert opencv._open_h264(type("Own", (), {"read_frames": classmethod(print)}), plain) is None

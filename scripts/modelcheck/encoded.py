"""Generated pictures, videos and sounds as the files that clients send."""

import io
import wave
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import PIL.Image

from modelcheck.media import Audio

Pixels = np.ndarray[Any, Any]


def scene(width: int, height: int, seed: int = 0) -> PIL.Image.Image:
    """Smooth colours with detail every 12 pixels, which as a JPEG takes about as many bytes as a photograph."""
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 12, width // 12, 3), dtype=np.uint8)
    return PIL.Image.fromarray(coarse).resize((width, height), PIL.Image.Resampling.BICUBIC)


def screenshot(width: int, height: int, seed: int = 0) -> PIL.Image.Image:
    """Lines of glyph-like marks on white, beside a photograph."""
    rng = np.random.default_rng(seed)
    glyphs = np.where(rng.random((64, 18, 8)) < 0.3, 40, 255).astype(np.uint8)
    glyphs[:, 12:], glyphs[:, :, 6:], glyphs[:12] = 255, 255, 255
    text = glyphs[rng.integers(0, 64, (height // 18 + 1, width // 8 + 1))].swapaxes(1, 2)
    page = PIL.Image.fromarray(text.reshape(len(text) * 18, -1)[:height, :width]).convert("RGB")
    page.paste(scene(width // 4, height // 4, seed), (width // 2, height // 8))
    return page


def picture_file(image: PIL.Image.Image, kind: str = "PNG", **options: Any) -> bytes:
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def pan(width: int, height: int, frames: int, step: int = 3, seed: int = 0) -> Iterable[Pixels]:
    """The frames of a camera that moves across one scene."""
    whole = np.asarray(scene(width + step * frames, height, seed))
    return (np.ascontiguousarray(whole[:, step * at : step * at + width]) for at in range(frames))


def video_file(
    frames: Iterable[Pixels],
    rate: Any = 30,
    *,
    codec: str = "libx264",
    container: str = "mp4",
    encoder: Mapping[str, str] | None = None,
    muxer: Mapping[str, str] | None = None,
) -> bytes:
    """By default H.264 as x264 writes it: B-frames, and a key frame after at most 250 frames. It needs PyAV."""
    import av

    file, options = io.BytesIO(), dict(encoder or {})
    if codec == "libx264":  # Its fastest routines give other bytes from run to run.
        options["x264-params"] = ":".join(filter(None, ("cpu-independent=1", options.get("x264-params"))))
    stream: Any = None
    with av.open(file, "w", container, dict(muxer or {})) as output:
        for pixels in frames:
            if stream is None:
                stream = output.add_stream(codec, rate, options)
                stream.codec_context.thread_count = 2  # Its choice of frame types depends on that.
                stream.height, stream.width = pixels.shape[:2]
            output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        assert stream
        output.mux(stream.encode())
    return file.getvalue()


def remuxed(file: bytes, change: Callable[[Any, int], object] = lambda *_: None, sound: bool = False) -> bytes:
    """`change` gets each packet and its number. It may also return the packet's new bytes, or `True` to drop it."""
    import av

    with av.open(io.BytesIO(file), "r") as source, av.open(out := io.BytesIO(), "w", "mp4") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        hum = target.add_stream("aac", 16000, layout="mono") if sound else None
        for number, packet in enumerate(each for each in source.demux() if each.size):
            packet.stream = stream
            if not (changed := change(packet, number)):
                target.mux(packet)
            elif isinstance(changed, bytes):
                new = av.Packet(changed)
                new.stream, new.time_base, new.pts, new.dts = stream, packet.time_base, packet.pts, packet.dts
                new.is_keyframe = packet.is_keyframe
                target.mux(new)
            if hum:
                frame = av.AudioFrame.from_ndarray(Audio(0.064, number).render()[0][None], "fltp", "mono")
                frame.rate = 16000
                target.mux(hum.encode(frame))
    return out.getvalue()


def sound_file(seconds: float, rate: int = 44100, seed: int = 0) -> bytes:
    """WAV with one channel."""
    samples, _ = Audio(seconds, seed).render(rate)
    with wave.open(file := io.BytesIO(), "wb") as output:
        output.setparams((1, 2, rate, 0, "NONE", ""))
        output.writeframes((samples * 32767).astype("<i2").tobytes())
    return file.getvalue()

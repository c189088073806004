"""Generated pictures, videos and sounds as the files that clients send."""

import io
import wave
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from modelcheck.media import Audio
from modelcheck.wire.pictures import picture_file, scene, screenshot

__all__ = ["pan", "picture_file", "remuxed", "scene", "screenshot", "sound_file", "video_file"]

Pixels = np.ndarray[Any, Any]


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

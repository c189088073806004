"""`python -m modelcheck.jobs.clip FILE WIDTH HEIGHT FRAMES`: write `bench serve`'s video, and print its codec."""

import importlib.util
import sys
from pathlib import Path

from modelcheck.encoded import pan, video_file

_RATE = 30


def write(path: Path, width: int, height: int, frames: int) -> str:
    if importlib.util.find_spec("av"):
        path.write_bytes(video_file(pan(width, height, frames), _RATE))
        return "H.264"
    import cv2  # Every vLLM brings it, but it cannot write H.264.

    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), _RATE, (width, height))
    for frame in pan(width, height, frames):
        writer.write(frame)
    writer.release()
    return "MPEG-4"


if __name__ == "__main__":
    print(write(Path(sys.argv[1]), *map(int, sys.argv[2:])))

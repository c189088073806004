"""The process that `bench load` runs for each build: its front end on all cores, under clients that never pause."""

import asyncio
import base64
import itertools
import os
import time

from modelcheck.adapters import adapter
from modelcheck.defaults.registry import families_by_name
from modelcheck.encoded import picture_file, scene
from modelcheck.front_ends import data_url, open_front_end, part, question
from modelcheck.jobs.worker import kilobytes, processor_name, serve
from modelcheck.wire.messages import LoadMachine, LoadSample

_PICTURES = 8


class Bench:
    def __init__(self) -> None:
        adapter()
        self._serial = itertools.count()
        files = (picture_file(scene(1920, 1080, seed), "JPEG", quality=85) for seed in range(_PICTURES))
        # Decoders ignore what follows a picture, so a serial number there makes it new to every cache.
        self._urls = [data_url("image/jpeg", file + bytes(-len(file) % 3)) for file in files]

    def describe(self) -> LoadMachine:
        return LoadMachine(processor_name(), len(os.sched_getaffinity(0)), tuple(families_by_name()))

    def open(self, model: str, options: dict[str, object]) -> bool:
        """Whether it takes pictures."""
        self._front_end, _ = open_front_end(model, options)
        return self._front_end.takes("image", 1)

    def run(self, clients: int, seconds: float) -> LoadSample:
        from vllm.v1.serial_utils import MsgpackEncoder

        encoder, start = MsgpackEncoder(), time.perf_counter()

        async def client() -> int:
            done = 0
            while not done or time.perf_counter() < start + seconds:
                serial = next(self._serial)
                url = self._urls[serial % _PICTURES] + base64.b64encode(str(serial).encode()).decode()
                encoder.encode(await self._front_end.request_async(question([part("image", url)])))
                done += 1
            return done

        async def all_clients() -> int:
            return sum(await asyncio.gather(*(client() for _ in range(clients))))

        pictures = asyncio.run(all_clients())
        return LoadSample(pictures / (time.perf_counter() - start), 1024 * kilobytes("VmHWM"))


if __name__ == "__main__":
    serve(Bench)

"""The methods that the tool calls on each build."""

import itertools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from modelcheck.adapters import adapter
from modelcheck.defaults.registry import families_by_name
from modelcheck.device import ON_GPU
from modelcheck.family import chosen_families
from modelcheck.front_ends import open_front_end
from modelcheck.jobs.host.floor import Resize, floor, floor_peak, noting_resizes
from modelcheck.jobs.host.inputs import INPUTS
from modelcheck.jobs.host.path import Sampler
from modelcheck.jobs.host.peer import PeerFailed, RustFrontEnd
from modelcheck.jobs.worker import peak_rise, processor_name, serve, take_one_core
from modelcheck.wire.messages import REAL_SIZE, HostInput, HostModel, HostModels, HostSample

_POOL_BYTES = 1 << 30


class Bench:
    def __init__(self) -> None:
        take_one_core()
        adapter()
        self._pool = torch.zeros(_POOL_BYTES, dtype=torch.uint8)
        self._floor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._peer: RustFrontEnd | None = None
        self._resizes: list[Resize] = []
        self._serial = itertools.count()

    def describe(self) -> HostModels:
        models = tuple(REAL_SIZE + each.name for each in chosen_families() if each.has_real_size)
        gpu = torch.cuda.get_device_name() if ON_GPU else None
        return HostModels(processor_name(), gpu, str(torch.__version__), models, tuple(families_by_name()))

    def open(self, model: str, options: dict[str, object], with_peer: bool) -> HostModel:
        import vllm

        try:
            self._front_end, model = open_front_end(model, options)
        except Exception as error:
            if not model.startswith(REAL_SIZE):
                raise
            return HostModel("", (), None, refusal=repr(error)[:300])  # As for a family that was guessed.
        if self._peer:
            self._peer.close()
        self._peer, problem = None, None
        try:
            if with_peer:
                log = Path(os.environ["TMPDIR"], "peer.log")
                self._peer = RustFrontEnd(Path(vllm.__file__).parent, model, self._front_end.dtype, log)
        except PeerFailed as error:
            problem = str(error)
        taken = [each for each in INPUTS if self._front_end.takes(each.modality, each.count)]
        lacking = tuple(f"{each.name}: {each.problem}" for each in taken if each.problem)
        return HostModel(
            self._front_end.dtype, tuple(each.name for each in taken if not each.problem), problem, lacking
        )

    def prepare(self, name: str) -> HostInput:
        """This also warms every entrant up."""
        (self._input,) = (each for each in INPUTS if each.name == name)
        self._files = self._input.files()
        messages = self._input.messages(self._files)
        try:
            # The first request may bring work of its own, such as a processor's check of itself.
            with noting_resizes() as self._resizes:
                self._sampler = Sampler(self._front_end, messages, self._input.is_seen, self._pool)
            self.run()
        except Exception as error:  # As for a prompt that is too long for this model.
            return HostInput(0, refusal=str(error)[:300])
        self._urls = [each[each["type"]]["url"] for each in messages[0]["content"] if each["type"] != "text"]
        pixel_bytes = self._floor.submit(floor, self._urls, self._resizes).result()[1] if self._input.has_floor else 0
        try:
            self.time_peer()
        except PeerFailed as error:
            return HostInput(pixel_bytes, peer_problem=str(error))
        return HostInput(pixel_bytes)

    def run(self) -> HostSample:
        return self._sampler.sample()

    def time_floor(self) -> float:
        return self._floor.submit(floor, self._urls, self._resizes).result()[0]

    def time_peer(self) -> float:
        if self._peer is None:
            raise PeerFailed("it is not running")
        # Decoders ignore what follows the media, and a cache that goes by the bytes then misses.
        ending = b"" if self._input.is_seen else str(next(self._serial)).encode()
        return self._peer.seconds(self._input.messages([file + ending for file in self._files]))

    def peak_bytes(self, is_floor: bool) -> int:
        if is_floor:
            return self._floor.submit(floor_peak, self._urls, self._resizes).result()
        if not self._input.is_seen:
            self._front_end.forget()
        return peak_rise(self.run)


if __name__ == "__main__":
    serve(Bench)

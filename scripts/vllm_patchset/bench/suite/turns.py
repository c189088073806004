"""Starting servers and letting them take turns, so that only one works at any moment."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from http import HTTPStatus

from modelcheck.wire.messages import Completion
from vllm_patchset.bench.metrics import ServerRun
from vllm_patchset.bench.models import Model
from vllm_patchset.bench.suite import answers, stages
from vllm_patchset.bench.suite.lineup import Sitting
from vllm_patchset.bench.suite.server import Server, starting
from vllm_patchset.bench.suite.workloads import Media, Plan
from vllm_patchset.runner.core import STOCK
from vllm_patchset.system.errors import CheckFailed
from vllm_patchset.system.processes import last_error, latest_line
from vllm_patchset.system.progress import step


class DidNotStart(CheckFailed):
    """A server that the comparison needs died before it took a request."""


@dataclass(frozen=True)
class Timed:
    run: ServerRun
    stages: dict[str, float] | None


@dataclass
class Turns:
    model: Model
    media: Media
    plans: Sequence[Plan]
    server_args: Sequence[str]
    timed: dict[tuple[str, str], dict[int, Timed]] = field(default_factory=lambda: defaultdict(dict))
    """By workload and contender, and then by round."""
    completions: dict[str, dict[str, Completion | None]] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    """The workloads that stock does not take with this model, each with its reply."""
    not_run: list[str] = field(default_factory=list)
    _up: list[Server] = field(default_factory=list)
    _stacks: dict[str, ExitStack] = field(default_factory=dict)

    def _stop(self, server: Server) -> None:
        self._up.remove(server)
        self._stacks.pop(server.contender.name).close()

    @contextmanager
    def _unless_optional(self, server: Server, when: str) -> Iterator[None]:
        try:
            yield
        except CheckFailed:
            if not server.contender.is_optional:
                raise
            log = server.child.log
            self.not_run.append(f"{server.contender.name}: it failed {when}: {last_error(log)} (see {log})")
            self._stop(server)

    def _wait_until_up(self, servers: Sequence[Server]) -> None:
        for server in servers:
            progress = step(f"Starting {server.contender.name}", partial(latest_line, server.child.log))
            try:
                with self._unless_optional(server, "to start"), progress:
                    server.wait_until_up()
            except CheckFailed as error:
                raise DidNotStart(str(error)) from None

    def _probe(self) -> None:
        """First of all and one at a time, so that both servers' caches and batches are the same."""
        for server in self._up:
            if not (server.contender.is_optional or server.contender.name in self.completions):
                probes = answers.probes(self.media, self.plans)
                with step(f"Asking {server.contender.name} for log-probabilities"):
                    replies = server.send(list(probes.values())).replies
                found = zip(probes, map(answers.completion, replies), strict=True)
                self.completions[server.contender.name] = dict(found)

    def _warm_up(self, plan: Plan, servers: Sequence[Server]) -> None:
        bodies = self.media.bodies(plan.warm_up(), "warm-up")
        for server in servers:
            with self._unless_optional(server, f"on {plan.name}"):
                replies = server.send(bodies, plan.clients).replies
                if server.contender.name == STOCK and {each.status for each in replies} == {HTTPStatus.BAD_REQUEST}:
                    self.refused[plan.name] = replies[0].as_request().error
                    return

    def _time(self, server: Server, plan: Plan, bodies: Sequence[bytes], number: int) -> None:
        if plan.repeats_media:
            # The other workloads may have pushed the media out of the caches. Each front end has its own, and takes
            # the connections that it happens to accept.
            reminders = replace(plan, requests=2 * server.contender.front_ends - 1)
            server.send(self.media.bodies(reminders, f"before {number}"), clients=None)
        before = stages.scrape(server.port)
        traffic = server.send(bodies, plan.clients, plan.arrivals())
        run = ServerRun(traffic.seconds, tuple(reply.as_request() for reply in traffic.replies))
        found = stages.since(before, server.port, run.requests)
        self.timed[plan.name, server.contender.name][number] = Timed(run, found)

    def _run(self, plan: Plan, sitting: Sitting, new: Sequence[Server]) -> None:
        if plan.name not in self.refused:
            with step(f"Warming up on {plan.name}"):
                self._warm_up(plan, [server for server in self._up if server in new])
        for number in sitting.rounds:
            if plan.name in self.refused or not any(server in new for server in self._up):
                return
            bodies = self.media.bodies(plan, str(number))
            for server in list(self._up):
                title = f"{plan.name}, round {number}: {plan.requests} requests to {server.contender.name}"
                with self._unless_optional(server, f"on {plan.name}"), step(title):
                    self._time(server, plan, bodies, number)

    def _seat(self, sitting: Sitting, every_stack: ExitStack) -> list[Server]:
        """Returns the servers that were not up before."""
        for server in [each for each in self._up if each.contender not in sitting.contenders]:
            self._stop(server)
        new = []
        for contender in sitting.contenders:
            if contender.name not in self._stacks:
                stack = self._stacks[contender.name] = every_stack.enter_context(ExitStack())
                new.append(stack.enter_context(starting(self.model, contender, self.server_args)))
        self._up[:0] = new
        return new

    def take(self, sittings: Sequence[Sitting]) -> None:
        """It ends early if stock refuses every workload."""
        with ExitStack() as every_stack:
            for sitting in sittings:
                new = self._seat(sitting, every_stack)
                for plan in self.plans:  # While the servers start.
                    if plan.repeats_media:
                        self.media.repeated(plan)
                self._wait_until_up(new)
                self._probe()
                for plan in self.plans:
                    self._run(plan, sitting, new)
                if len(self.refused) == len(self.plans):
                    return

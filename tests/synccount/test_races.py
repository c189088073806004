"""Copies that the host gets ahead of. Only the simulation finds them."""

import random

import pytest
import torch

from synccount.simulated.residency import mapped

UPLOAD = "pinned.to('cuda', non_blocking=True)"


@pytest.mark.parametrize("write", [lambda pinned: pinned.add_(1), lambda pinned: pinned.numpy().fill(7)])
@pytest.mark.parametrize("wait", [False, True])
def test_rewriting_an_upload_before_a_sync_is_reported(simulated, write, wait):
    pinned = torch.ones(4, pin_memory=True)
    with simulated.count() as log:
        pinned.to("cuda", non_blocking=True)
        if wait:
            torch.cuda.synchronize()
        write(pinned)
    assert len(log.overwritten) == (0 if wait else 1)


@pytest.mark.parametrize("download", ["host = x.to('cpu', non_blocking=True)", "host.copy_(x, non_blocking=True)"])
@pytest.mark.parametrize(
    ("then", "reads"),
    [
        ("host.tolist()", 1),
        ("host[1:].sum()", 1),
        ("int(host[0])", 1),
        ("torch.stack([host, host])", 1),
        ("torch.empty(4).copy_(host)", 1),
        ("earlier.synchronize(); host.tolist()", 1),
        ("host.view(2, 2).shape, host.numpy(), torch.empty_like(host), host.new_zeros(1)", 0),
        ("host.to('cuda', non_blocking=True)", 0),
        ("torch.cuda.synchronize(); host.tolist()", 0),
        ("x.sum().item(); host.tolist()", 0),
        ("earlier.record(); earlier.synchronize(); host.tolist()", 0),
        ("torch.cuda.current_stream().record_event().query(); host.tolist()", 0),
    ],
)
def test_reading_a_download_before_a_wait_is_reported(simulated, download, then, reads):
    names = {"torch": torch, "x": torch.ones(4, device="cuda"), "host": torch.zeros(4, pin_memory=True)}
    names["earlier"] = torch.cuda.current_stream().record_event()
    with simulated.count() as log:
        exec(f"{download}\n{then}", names)
    assert [(site.line, site.count) for site in log.unawaited] == [(2, 1)] * reads


def test_a_download_leaves_the_rest_of_its_buffer_readable(simulated):
    buffer = torch.zeros(2, 4, pin_memory=True)
    with simulated.count() as log:
        buffer[1].copy_(torch.ones(4, device="cuda"), non_blocking=True)
        buffer[0].tolist()
        assert log.unawaited == []
        buffer[:, 0].tolist()
    assert len(log.unawaited) == 1


@pytest.mark.parametrize(
    ("steps", "races"),
    [
        ("event.record(); UPLOAD; event.synchronize()", 1),
        ("event.record(); UPLOAD; event.query()", 1),
        ("UPLOAD; event.synchronize()", 1),
        ("UPLOAD; event.record(); event.synchronize()", 0),
        ("UPLOAD; event.record(); event.query()", 0),
        ("UPLOAD; event.record(); event.wait()", 1),
        ("UPLOAD; side.synchronize()", 1),
        ("UPLOAD; side.record_event().synchronize()", 1),
        ("side.wait_stream(main); UPLOAD; side.synchronize()", 1),
        ("UPLOAD; side.wait_stream(main); side.record_event().synchronize()", 0),
        ("UPLOAD; side.wait_event(main.record_event()); third.wait_stream(side); third.synchronize()", 0),
        ("with torch.cuda.stream(side): UPLOAD\nx.item()", 1),
        ("with side: UPLOAD\nmain.synchronize()", 1),
        ("with side: UPLOAD; x.item()", 0),
        ("with side: UPLOAD\ntorch.cuda.synchronize()", 0),
        ("with side: UPLOAD\nmain.wait_stream(side); x.item()", 0),
        ("with device.count(): UPLOAD", 1),
        ("UPLOAD\nwith device.count(): pass", 1),
        ("UPLOAD; pinned.add_(1)\nwith device.paused(): x.item()", 1),
        ("UPLOAD; pinned.sub_(1); UPLOAD", 2),
    ],
)
def test_a_wait_covers_only_the_uploads_that_it_follows(simulated, steps, races):
    names = {"torch": torch, "device": simulated, "event": torch.cuda.Event(), "x": torch.ones(1, device="cuda")}
    names |= {"main": torch.cuda.current_stream(), "side": torch.cuda.Stream(), "third": torch.cuda.Stream()}
    names["pinned"] = pinned = torch.ones(4, pin_memory=True)
    with simulated.count() as log:
        exec(steps.replace("UPLOAD", UPLOAD), names)
        pinned.add_(1)
    assert sum(site.count for site in log.overwritten) == races
    assert torch.cuda.current_stream() == names["main"]


def test_a_download_on_another_stream_needs_a_wait_for_that_stream(simulated):
    x, side = torch.ones(1, device="cuda"), torch.cuda.Stream()
    with simulated.count() as log:
        with torch.cuda.stream(side):
            host = x.to("cpu", non_blocking=True)
        x.item()
        host.item()
        side.synchronize()
        host.item()
    assert [site.count for site in log.unawaited] == [1]


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("is_mapped", [False, True], ids=["upload", "mapped"])
def test_a_ring_of_buffers_races_if_more_steps_are_in_flight_than_it_has(simulated, seed, is_mapped):
    """The loop of a server that schedules ahead: wait for an earlier step's output, then prepare the next."""
    rng = random.Random(seed)
    size, depth, steps = rng.randint(1, 4), rng.randint(1, 4), rng.randint(5, 9)
    ring, outputs = [torch.zeros(4, pin_memory=True) for _ in range(size)], []
    views = [mapped(each) for each in ring]
    with simulated.count() as log:
        for step in range(steps):
            if step >= depth:
                outputs[step - depth].synchronize()
            ring[step % size].numpy().fill(step + 1)
            views[step % size].clone() if is_mapped else ring[step % size].to("cuda", non_blocking=True)
            outputs.append(torch.cuda.current_stream().record_event())
    assert sum(site.count for site in log.overwritten) == (steps - size if depth > size else 0)


def test_a_kernel_may_write_mapped_memory_and_the_host_may_not(simulated):
    view = mapped(host := torch.zeros(4, pin_memory=True))
    with simulated.count() as log:
        view.add_(1).sum()
        with simulated.kernel("mine", view):
            view.add_(1)
        torch.cuda.synchronize()
        assert log.overwritten == []
        with simulated.kernel("mine", view):
            view.add_(1)
        host.zero_()
    assert [site.op for site in log.overwritten] == ["mine (from mapped memory)"]

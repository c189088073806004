"""What Python sees: device attributes, moves, factories, and reads that never reach the dispatcher."""

from typing import Any

import torch
import torch.utils._device as default_device
from torch.overrides import TorchFunctionMode

from synccount.moves import CPU, GPU, MOVES, Move, as_device, parse_move
from synccount.simulated.residency import memory_of, on_device, place, tensors_in
from synccount.simulated.special import SPECIAL
from synccount.simulated.state import Call, Simulation

_ATTRIBUTES = {"device": GPU, "is_cuda": True, "is_cpu": False}
_FROM_DATA = ("tensor", "as_tensor", "asarray", "new_tensor")
# Printing reads back a number of times that depends on the values; the others hand the memory to unseen code.
_UNCOUNTABLE = ("__repr__", "data_ptr", "__dlpack__", "__reduce_ex__")
_ATEN_MOVES: dict[Any, dict[str, bool]] = {torch.ops.aten.to: {}, torch.ops.aten._to_copy: {"copy": True}}
_FACTORIES = default_device._device_constructors()


def _is_gpu(device: torch.device) -> bool:
    if device.type == "cuda" and device.index:
        raise RuntimeError(f"The simulation has one device, cuda:0, and no {device}.")
    return device.type == "cuda"


def _device_of(tensor: torch.Tensor) -> torch.device:
    return GPU if on_device(tensor) else tensor.device


class FunctionMode(TorchFunctionMode):
    def __init__(self, device: Simulation) -> None:
        self.device = device

    def __torch_function__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        name = getattr(func, "__name__", "")
        if self.device.unobserved or func is torch.device or name == "_parse_to":
            return func(*args, **kwargs)
        if name == "__get__":
            attribute = getattr(func.__self__, "__name__", "")
            return _ATTRIBUTES[attribute] if attribute in _ATTRIBUTES and on_device(args[0]) else func(*args)
        if isinstance(func, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
            if (plain := _ATEN_MOVES.get(getattr(func, "overloadpacket", func))) is not None:
                move = parse_move("to", args[1:], kwargs | plain, _device_of)
                return self.move(args[0], move, name.partition(".")[0])
            return self.call(func, name, args, kwargs)
        if not args and isinstance(kwargs.get("input"), torch.Tensor) and name in (*SPECIAL, "one_hot"):
            args = (kwargs.pop("input"),)
        if args and isinstance(args[0], torch.Tensor):
            if name in SPECIAL and (result := SPECIAL[name](self, func, args, kwargs)) is not NotImplemented:
                return result
            if (result := self._method(func, name, args, kwargs)) is not NotImplemented:
                return result
        return self.call(func, name, args, kwargs)

    def _method(self, func: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The calls whose CUDA behaviour the CPU's operators do not show; NotImplemented for the rest."""
        tensor = args[0]
        if name in MOVES:
            return self.move(tensor, parse_move(name, args[1:], kwargs, _device_of), name)
        if name == "is_pinned":
            return memory_of(tensor) == "pinned"
        if not on_device(tensor):
            if name == "tolist":  # It reads the memory without an operator.
                self.device.read_on_host([tensor], name)
            return NotImplemented
        if name == "get_device":
            return 0
        if name == "record_stream":
            return None
        if name in ("numpy", "__array__"):
            if not kwargs.get("force"):
                raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
            return self.move(tensor.detach(), Move(CPU), name).numpy()
        if name == "tolist":
            self.device.record("sync", name, int(tensor.numel() > 0))
        elif name == "one_hot":  # Its C++ checks the values on the CPU alone.
            self.device.launch(name)
            self.device.record("sync", name, int((*args[1:], kwargs.get("num_classes", -1))[0] == -1))
        elif name in _UNCOUNTABLE or (name == "__format__" and tensor.dim()):
            self.device.record("unknown", name)
        elif name != "__deepcopy__":
            return NotImplemented
        with self.device.looking_away():
            result = func(*args, **kwargs)
        return place(result, "device") if isinstance(result, torch.Tensor) else result

    def move(self, tensor: torch.Tensor, move: Move, name: str) -> torch.Tensor:
        if move.device is not None and move.device.type not in ("cpu", "cuda"):
            with self.device.looking_away():
                return tensor.to(move.device, move.dtype)
        to_gpu = on_device(tensor) if move.device is None else _is_gpu(move.device)
        options: dict[str, Any] = {"dtype": move.dtype, "memory_format": move.memory_format}
        if to_gpu == on_device(tensor):
            options |= {"device": CPU if move.device else None, "copy": move.copy}
            converted: torch.Tensor = self._during(Call(has_device_input=to_gpu), tensor.to, (), options)
            return converted
        with self.device.looking_away():
            moved = tensor.to(device=CPU, copy=True, **options)
        # torch pins the result of a non-blocking download.
        place(moved, "device" if to_gpu else "pinned" if move.non_blocking else "pageable")
        self.device.transfer(tensor if to_gpu else moved, name, upload=to_gpu, non_blocking=move.non_blocking)
        return moved

    def call(self, func: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        is_factory = func in _FACTORIES
        if is_factory and kwargs.get("device") is None and default_device.CURRENT_DEVICE is not None:
            kwargs["device"] = default_device.CURRENT_DEVICE  # `with torch.device(...)` runs after this mode.
        # torch.zeros(n) is on the host even if n is on the device.
        target = False if is_factory and name not in _FROM_DATA else None
        if kwargs.get("device") is not None:
            target = _is_gpu(as_device(kwargs["device"]))
            if target:
                kwargs["device"] = CPU
        pin = kwargs.pop("pin_memory", False)
        if pin and target:
            raise RuntimeError("Only dense CPU tensors can be pinned")
        if name in _FROM_DATA and as_device(kwargs.get("device") or CPU) == CPU:
            result = self._from_data(func, name, args, kwargs, target, pin)
        else:
            has_device_input = any(map(on_device, tensors_in((args, kwargs))))
            is_indexing = name in ("__getitem__", "__setitem__") and on_device(args[0])
            result = self._during(Call(target, has_device_input, is_indexing), func, args, kwargs)
        return place(result, "pinned") if pin else result

    def _from_data(
        self,
        func: Any,
        name: str,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        target: bool | None,
        pin: bool,
    ) -> torch.Tensor:
        """`torch.tensor` and its kin, which fill a host tensor out of the dispatcher's sight and then move it."""
        data = (*args[name == "new_tensor" :], kwargs.get("data", kwargs.get("obj")))[0]
        if pin and type(data).__module__ == "numpy":
            raise RuntimeError("Can't pin tensor constructed from numpy")
        if target is None:
            target = on_device(args[0] if name == "new_tensor" else data)
        if isinstance(data, torch.Tensor) and on_device(data) == target:
            same_side: torch.Tensor = self._during(Call(has_device_input=target), func, args, kwargs)
            return same_side
        if not isinstance(data, torch.Tensor):
            self.device.record("sync", f"item in {name}", sum(map(on_device, tensors_in([data]))))
        with self.device.looking_away():
            built: torch.Tensor = func(*args, **kwargs)
            if target or on_device(data):
                built = built.detach().clone().requires_grad_() if kwargs.get("requires_grad") else built.clone()
        if target or on_device(data):
            self.device.transfer(built, name, upload=target, non_blocking=False)
        return place(built, "device") if target else built

    def _during(self, call: Call, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        previous, self.device.call = self.device.call, call
        try:
            return func(*args, **kwargs)
        finally:
            self.device.call = previous

"""What the dispatcher sees: each operator is checked, looked up in the table, run, and its results tagged."""

import functools
import re
from dataclasses import dataclass
from typing import Any

import torch
from torch._C import DispatchKey
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from synccount.simulated.functions import FunctionMode
from synccount.simulated.residency import is_mapped, on_device, place, place_results, tensors_in
from synccount.simulated.rules import POINTWISE, Arguments
from synccount.simulated.state import Simulation

_COMPOSITE = DispatchKey.CompositeImplicitAutograd
_IGNORES_VALUES = re.compile(r"new_\w+|\w+_like|fill|zero")


@dataclass(frozen=True)
class _Operator:
    name: str
    """ATen's without namespace or trailing underscore, as the table has them; others in full."""
    parameters: tuple[str, ...]
    written: tuple[str, ...]
    is_aten: bool
    is_composite: bool
    is_view: bool
    is_pointwise: bool


@functools.cache
def _describe(func: OpOverload) -> _Operator:
    schema, is_aten = func._schema, func.namespace == "aten"
    name = schema.name.removeprefix("aten::")
    # normal_ takes numbers; normal takes tensors, which it checks on the host.
    if is_aten and name != "normal_" and not name.endswith("__"):
        name = name.removesuffix("_")
    # In-place, out= and `_foreach_` forms often lack the tag that the plain form has.
    plain = getattr(torch.ops.aten, name.removeprefix("_foreach_"), None) if is_aten else None
    relatives = [getattr(plain, overload, func) for overload in (func._overloadname, "default", "Tensor")]
    return _Operator(
        name,
        parameters=tuple(argument.name for argument in schema.arguments),
        written=tuple(each.name for each in schema.arguments if each.alias_info and each.alias_info.is_write),
        is_aten=is_aten,
        is_composite=torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), _COMPOSITE),
        is_view=is_aten and (func.is_view or torch.Tag.inplace_view in func.tags),
        is_pointwise=is_aten and any(torch.Tag.pointwise in each.tags for each in (func, *relatives)),
    )


def _python_kernel(func: OpOverload) -> DispatchKey | None:
    """The key that leads to a custom operator's body, if that is written in Python."""
    registered = func.name().replace("::", "/")
    keys = {"CUDA": DispatchKey.CUDA, "CPU": DispatchKey.CPU, "CompositeExplicitAutograd": DispatchKey.CPU}
    return next((key for name, key in keys.items() if f"{registered}/{name}" in torch.library._impls), None)


def _require_one_device(operator: _Operator, arguments: Arguments) -> None:
    """Raise where CUDA would. A host tensor without dimensions counts as a number."""
    checked = dict(arguments)
    if operator.name in ("index", "index_put") and on_device(arguments["self"]):
        del checked["indices"]
        if "values" in checked and checked["values"].numel() == 1:
            del checked["values"]
    if operator.name == "bernoulli":
        checked.pop("p", None)
    written = tensors_in(arguments.get(name) for name in operator.written)
    strays = [tensor for tensor in tensors_in([checked]) if tensor.dim() and not on_device(tensor)]
    if operator.name in ("_foreach_addcmul", "_foreach_addcdiv"):  # Their tensor of scalars has to be on the host.
        strays = [tensor for tensor in strays if tensor is not arguments.get("scalars")]
    if operator.name == "cat":
        strays = [tensor for tensor in strays if tensor.shape != (0,)]
    if strays or not all(map(on_device, written)):
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, "
            f"cuda:0 and cpu! (in {operator.name}, on the simulated device)"
        )


class OperatorMode(TorchDispatchMode):
    def __init__(self, device: Simulation) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.device = device

    def __torch_dispatch__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunction():
            if self.device.unobserved or func.namespace in ("prim", "profiler"):
                result = func(*args, **kwargs)
                if self.device.in_kernel:
                    place_results(result, list(tensors_in((args, kwargs))))
                return result
            operator = _describe(func)
            if func._schema.name not in self.device.declared:
                if operator.is_composite:  # Under inference mode these arrive whole.
                    with self:
                        return func._op_dk(_COMPOSITE, *args, **kwargs)
                if not operator.is_aten and (key := _python_kernel(func)) is not None:
                    return self._step_into(func, key, args, kwargs)
            return self._run(func, operator, args, kwargs)

    def _step_into(self, func: Any, key: DispatchKey, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Run a custom operator's Python body under both modes, which torch leaves while it dispatches."""
        if key == DispatchKey.CUDA and not any(map(on_device, tensors_in((args, kwargs)))):
            key = DispatchKey.CPU
        with torch._C._EnableTorchFunction(), FunctionMode(self.device), self:
            return func.redispatch(torch._C.DispatchKeySet(key), *args, **kwargs)

    def _run(self, func: Any, operator: _Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        call = self.device.call
        if operator.name == "lift_fresh" and call.is_indexing and args[0].dim():
            # In x[[1, 2]] the list becomes a tensor on x's device.
            self.device.transfer(args[0], "list index", upload=True, non_blocking=False)
            return func(place(args[0].clone(), "device"))
        if operator.is_view:
            return func(*args, **kwargs)
        arguments = dict(zip(operator.parameters, args, strict=False)) | kwargs
        inputs = list(tensors_in([arguments]))
        reads_device = any(map(on_device, inputs))
        if call.target is not None and "device" in operator.parameters:
            writes_device = call.target
        else:  # A factory inside a composite makes its tensor beside the composite's inputs.
            writes_device = reads_device or (not inputs and call.has_device_input)

        if operator.name == "copy" and (upload := on_device(args[0])) != on_device(args[1]):
            non_blocking = arguments.get("non_blocking", False)
            self.device.transfer(args[upload], "copy_", upload=upload, non_blocking=non_blocking)
        elif operator.name == "fill" and reads_device and not on_device(args[0]):
            self.device.record("sync", "item in fill")  # Fill.cpp reads a value that is on another device.
            writes_device = False
        elif reads_device or writes_device:
            if reads_device and operator.is_aten:
                _require_one_device(operator, arguments)
            self._count(func, operator, arguments)
        elif self.device.downloads.any_in_flight and not _IGNORES_VALUES.fullmatch(operator.name):
            read = args[1:2] if operator.name == "copy" else inputs
            self.device.read_on_host(read, "item" if operator.name == "_local_scalar_dense" else operator.name)
        if operator.name == "histc" and reads_device and not args[0].is_floating_point():  # Only CUDA takes integers.
            result = func(args[0].double(), *args[1:], **kwargs).to(args[0].dtype)
        elif reads_device and any(map(is_mapped, inputs)):
            with self.device.using(inputs, operator.name):
                result = func(*args, **kwargs)
        else:
            result = func(*args, **kwargs)
        if writes_device:
            place_results(result, inputs)
        return result

    def _count(self, func: Any, operator: _Operator, arguments: Arguments) -> None:
        syncs = self.device.declared.get(func._schema.name)
        rule = self.device.rules.get(operator.name, POINTWISE if operator.is_pointwise else None)
        if syncs is None and rule is not None:
            syncs = rule.syncs if isinstance(rule.syncs, int) else rule.syncs(arguments)
        self.device.launch(operator.name)
        if syncs is None:
            self.device.record("unknown", func._schema.name)
        else:
            self.device.record("sync", "item" if operator.name == "_local_scalar_dense" else operator.name, syncs)

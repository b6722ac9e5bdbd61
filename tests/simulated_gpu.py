"""A GPU that computes on the CPU, enforces a real one's rules, and keeps accounts.

It stands in for torch's "cuda" or "mps" and knows nothing of skspw. Its tensors refuse
to meet those of the host or of another device, and to be read as NumPy arrays. It has
the faults that are known of torch's versions from 2.6 on, all at once.
"""

import math
import os
import threading
import weakref
from contextlib import contextmanager
from dataclasses import dataclass, field
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode

aten = torch.ops.aten
_SIZED_BY_DATA = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}
_PRODUCTS = {aten.mm, aten.addmm, aten.addmm_, aten.bmm, aten.mv, aten.dot}


@dataclass
class Traffic:
    uploads: list = field(default_factory=list)
    """The bytes of each."""
    reads: int = 0
    """Copies to the host, and operations whose result the host must see."""
    blocking_uploads: int = 0
    """Those from pageable memory, which wait for all that the device has to do."""
    operations: list = field(default_factory=list)
    graphs: set = field(default_factory=set)
    """Each operation with the shapes that it met. MPS keeps a graph for each."""
    devices: set = field(default_factory=set)
    threads: set = field(default_factory=set)

    @property
    def syncs(self):
        return self.reads + self.blocking_uploads


class Gpu:
    """Two "cuda" devices, or one "mps", which has no float64 and takes one thread."""

    def __init__(self, kind="cuda", memory=2**33):
        self.kind, self.memory, self.allocated, self.peak = kind, memory, 0, 0
        self.traffic, self.n_failures = Traffic(), 0
        self.reported_memory = None
        """If it is not the true one."""
        self.has_pluggable_allocator = False
        self.has_kernels = True
        """False for a card that this build of torch has no code for."""
        self.faults = {}
        """For an operation of aten, what becomes of its results."""
        self.before_operation = lambda: None
        self._local, self._storages, self._worker = threading.local(), set(), None

    @classmethod
    def that_holds(cls, data, kind="cuda"):
        """One that says it has room for "all" of small data, or for "none".

        On either a pass takes several chunks, of some 50 rows.
        """
        gpu = cls(kind)
        gpu.reported_memory = {"all": 2**18 * (1 + (kind == "mps")), "none": 1}[data]
        return gpu

    def new_traffic(self):
        self.traffic = Traffic()
        return self.traffic

    @contextmanager
    def installed(self):
        """In this thread, and in those that start meanwhile."""
        run = threading.Thread.run

        def run_with_the_gpu(thread):
            with _Arrivals(self):
                run(thread)

        def total():
            return self.reported_memory or self.memory

        def statistic(device):
            if self.has_pluggable_allocator:
                raise RuntimeError("This allocator does not support getDeviceStats.")
            return self.allocated

        with (
            patch.object(threading.Thread, "run", run_with_the_gpu),
            patch.multiple(
                torch.cuda,
                device=self.current,
                mem_get_info=lambda device: (total() - self.allocated, total()),
                memory_allocated=statistic,
                memory_reserved=statistic,
            ),
            patch.multiple(
                torch.mps,
                recommended_max_memory=total,
                current_allocated_memory=lambda: self.allocated,
                empty_cache=lambda: None,
            ),
            _Arrivals(self),
        ):
            yield self

    @contextmanager
    def current(self, device):
        """As `torch.cuda.device`, it holds for one thread."""
        before = getattr(self._local, "index", 0)
        self._local.index = torch.device(device).index
        try:
            yield
        finally:
            self._local.index = before

    def resolve(self, device):
        device = torch.device(device)
        index = device.index
        index = getattr(self._local, "index", 0) if index is None else index
        if index >= (2 if self.kind == "cuda" else 1):
            raise RuntimeError("invalid device ordinal")
        return torch.device(self.kind, index)

    def upload(self, tensor, device, non_blocking):
        assert not (non_blocking and self.kind == "mps"), "It may read freed memory."
        self.traffic.uploads.append(tensor.nbytes)
        if not (non_blocking and getattr(tensor, "is_staged", False)):
            self.traffic.blocking_uploads += 1
            self._worker = None
        return self.hold(tensor.clone(), self.resolve(device))

    def read(self):
        self.traffic.reads += 1
        self._worker = None

    def operate(self, function, device):
        thread = threading.current_thread()
        if self.kind == "mps":
            assert self._worker in (None, thread), "Two threads crash this device."
            self._worker = thread
        self.traffic.operations.append(function)
        self.traffic.devices.add(str(device))
        self.traffic.threads.add(thread)
        self.before_operation()

    def compute(self, function, args, kwargs):
        operation = function.overloadpacket
        if self.kind == "cuda" and operation in _PRODUCTS and allows_tf32():
            args = *args[:-2], *map(_as_tf32, args[-2:])
        if self.kind == "cuda" and operation in _PRODUCTS:
            _require_cublas_workspace()
        if operation is aten.sum:  # A GPU adds in another order than the CPU.
            axes = args[1] if len(args) > 1 and args[1] else range(args[0].ndim)
            args = args[0].flip(list(axes)), *args[1:]
        if self.kind == "mps":
            assert operation is not aten.repeat_interleave, "It can crash."
            if operation is aten.expm1:
                return args[0].exp() - 1
            if operation in _PRODUCTS and args[-2].shape[-1] >= 32_767:
                args = *args[:-1], 1.2 * args[-1]
        result = function(*args, **kwargs)
        if operation in self.faults:
            result.copy_(self.faults[operation](result))
        return result

    def hold(self, tensor, device):
        if not self.has_kernels:
            raise RuntimeError(
                "CUDA error: no kernel image is available for execution on the device"
            )
        if self.kind == "mps" and tensor.dtype == torch.float64:
            raise TypeError("The MPS framework doesn't support float64.")
        assert tensor.layout == torch.strided, "Not every GPU has sparse tensors."
        storage = tensor.untyped_storage()
        if (size := storage.nbytes()) and storage.data_ptr() not in self._storages:
            if self.allocated + size > self.memory:
                self.run_out_of_memory()
            self._storages.add(storage.data_ptr())
            self.allocated += size
            self.peak = max(self.peak, self.allocated)
            weakref.finalize(storage, self._free, storage.data_ptr(), size)
        return _OnGpu(tensor, self, device)

    def run_out_of_memory(self):
        self.n_failures += 1
        if self.kind == "mps":
            raise RuntimeError("MPS backend out of memory")
        raise torch.OutOfMemoryError("CUDA out of memory.")

    def _free(self, address, size):
        self._storages.remove(address)
        self.allocated -= size


class _Arrivals(TorchFunctionMode):
    """The ways in which a tensor gets onto the device, or into pinned memory."""

    def __init__(self, gpu):
        super().__init__()
        self._gpu = gpu

    def __torch_function__(self, function, types, args=(), kwargs=None):
        gpu, kwargs = self._gpu, dict(kwargs or {})
        if function is torch.Tensor.to and not isinstance(args[0], _OnGpu):
            device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args[1:], **kwargs)
            if device is not None and device.type == gpu.kind:
                return gpu.upload(args[0].to(dtype), device, non_blocking)
        elif kwargs.pop("pin_memory", False):
            assert gpu.kind == "cuda", "Only CUDA pins memory."
            pinned = function(*args, **kwargs)
            pinned.is_staged = True
            return pinned
        elif torch.device(kwargs.get("device") or "cpu").type == gpu.kind:
            device, made = (
                kwargs["device"],
                function(*args, **kwargs | {"device": "cpu"}),
            )
            if function in (torch.tensor, torch.as_tensor):
                return gpu.upload(made, device, non_blocking=False)
            if function is torch.empty and made.is_floating_point():
                made.fill_(math.nan)
            return gpu.hold(made, gpu.resolve(device))
        return function(*args, **kwargs)


class _OnGpu(torch.Tensor):
    """To torch's C++ it is on the CPU, which lets autograd run."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held, gpu, device):
        return torch.Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype
        )

    def __init__(self, held, gpu, device):
        self._held, self._gpu, self._device = held, gpu, device

    @property
    def device(self):
        return self._device

    def cpu(self):
        self._gpu.read()
        return self._held.clone()

    def to(self, dtype):
        assert isinstance(dtype, torch.dtype), "Only cpu() is simulated."
        return super().to(dtype)

    def numpy(self, force=False):
        if not force:
            raise TypeError(f"can't convert {self._device} tensor to numpy.")
        return self.cpu().numpy()

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        kwargs, tensors = kwargs or {}, []

        def unwrap(tensor):
            tensors.append(tensor)
            return tensor._held if isinstance(tensor, cls) else tensor

        held_args, held_kwargs = _map_tensors(unwrap, (args, kwargs))
        own = next(t for t in tensors if isinstance(t, cls))
        gpu, device = own._gpu, own._device
        # Numbers may come from the host.
        places = {t.device for t in tensors if t.ndim or isinstance(t, cls)}
        if places != {device}:
            raise RuntimeError(f"{function} got tensors on {places}.")
        gpu.operate(function, device)
        if not function.is_view:
            gpu.traffic.graphs.add((function, *(t.shape for t in tensors)))
        if _host_must_see(function, tensors, kwargs):
            gpu.read()
        result = gpu.compute(function, held_args, held_kwargs)
        if result is held_args[0]:  # In place.
            return args[0]
        return _map_tensors(lambda tensor: gpu.hold(tensor, device), result)


def allows_tf32():
    try:
        return torch.backends.cuda.matmul.allow_tf32
    except RuntimeError:  # The newer switch has been set.
        return torch.backends.cuda.matmul.fp32_precision == "tf32"


def _require_cublas_workspace():
    """Older versions of torch refuse a product in deterministic mode without it."""
    is_set = os.environ.get("CUBLAS_WORKSPACE_CONFIG") in (":4096:8", ":16:8")
    if torch.are_deterministic_algorithms_enabled() and not is_set:
        raise RuntimeError("Deterministic mode needs CUBLAS_WORKSPACE_CONFIG.")


def _as_tf32(tensor):
    """It has 13 bits fewer than float32."""
    if tensor.dtype != torch.float32:
        return tensor
    return (tensor.contiguous().view(torch.int32) & -(2**13)).view(torch.float32)


def _map_tensors(function, tree):
    """torch's own pytrees would double the time of the tests."""
    if isinstance(tree, list | tuple):
        return type(tree)(_map_tensors(function, part) for part in tree)
    if isinstance(tree, dict):
        return {key: _map_tensors(function, part) for key, part in tree.items()}
    return function(tree) if isinstance(tree, torch.Tensor) else tree


def _host_must_see(function, tensors, kwargs):
    """By torch's own tags, but for the cases in which the size is known after all."""
    if function.overloadpacket in (aten.index, aten.index_put, aten.index_put_):
        return any(tensor.dtype == torch.bool for tensor in tensors[1:])
    if function.overloadpacket is aten.repeat_interleave:
        return kwargs.get("output_size") is None
    return not _SIZED_BY_DATA.isdisjoint(function.tags)

"""PyTorch."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ....model.abi.errors import BadParamError
from .base import Adapter, Fields

# NumPy's name for each type. Dynamo would warn of a cached function.
TYPE_NAMES = {
    x: str(x).removeprefix("torch.") for x in vars(torch).values() if type(x) is torch.dtype
}


class _PyTorch(Adapter):
    has_pool = True
    suspect = staticmethod(torch.Tensor.is_neg)
    offset = staticmethod(torch.Tensor.storage_offset)  # type: ignore[assignment]
    address = staticmethod(torch.Tensor.data_ptr)  # type: ignore[assignment]

    def fields(self, array: Any, where: str) -> Fields | None:
        if not isinstance(array, torch.Tensor):
            return None
        for pending, bit in (array.is_neg(), "neg"), (array.is_conj(), "conj"):
            if pending:
                problem = f"the tensor's memory lacks its {bit} bit's effect: call resolve_{bit}()"
                raise BadParamError(f"{where}: {problem}")
        device = array.get_device() if array.is_cuda else -1
        has_memory = array.data_ptr() != array.storage_offset() * array.element_size()
        address = array.data_ptr() if has_memory else 0
        return Fields(array.shape, array.stride(), TYPE_NAMES[array.dtype], address, device)

    def current(self) -> tuple[int, int] | None:
        if not torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            return None
        return (device := torch.cuda.current_device()), self.stream(device)

    def stream(self, device: int) -> int:
        return torch._C._cuda_getCurrentRawStream(device)

    def stream_address(self, stream: Any) -> Any:
        if type(stream) is torch.Stream and stream.device.type == "cuda":
            known = {
                key: getattr(stream, key) for key in ("stream_id", "device_index", "device_type")
            }
            stream = torch.cuda.Stream(**known)  # type: ignore[no-untyped-call]
        return getattr(stream, "cuda_stream", stream)

    def allocator(
        self, shape: Sequence[int], strides: Sequence[int], dtype: str, device: int, alike: bool
    ) -> Callable[[Any], Any]:
        kind = getattr(torch, dtype)
        if alike:
            return torch.empty_like  # the quickest form
        return lambda like: like.new_empty_strided(shape, strides, dtype=kind)


ADAPTER = _PyTorch()

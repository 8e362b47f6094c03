"""What every envelope law offers."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor

from qusnet.arrays import Array, as_tensor, like
from qusnet.errors import InputError, unknown
from qusnet.stats.sums import Estimates, Sums, shared

LAWS: dict[str, "Law"] = {}


class Law:
    """A family of envelope distributions. Arguments broadcast, and results are float64.

    A subclass sets the class attributes and implements `_log_pdf`, `_cdf`, `_draw` and `_fit` on tensors, with the
    parameters in the order of `parameters`.
    """

    name: ClassVar[str]
    parameters: ClassVar[tuple[str, ...]]
    signed: ClassVar[tuple[str, ...]] = ()
    """Parameters that may be negative."""
    may_vanish: ClassVar[tuple[str, ...]] = ()
    """Parameters that may be zero."""
    positive_support: ClassVar[bool] = True
    bounded: ClassVar[bool] = False
    """Whether estimates come with an `at_bound` flag."""

    _log_pdf: Callable[..., Tensor]
    _cdf: Callable[..., Tensor]
    _draw: Callable[..., Tensor]

    def __init_subclass__(cls) -> None:
        LAWS[cls.name] = cls()

    def _fit(self, sums: Sums) -> Estimates:
        raise NotImplementedError

    def fit(self, sums: Sums) -> Estimates:
        """Parameters for each group of samples, in the samples' unit."""
        return _fitted(sums, self)

    def _tensors(self, x: Array, given: dict[str, Array]) -> tuple[Array, list[Tensor]]:
        """The argument that decides the result's kind, and x and the parameters as broadcast tensors."""
        if set(given) != set(self.parameters):
            raise InputError(
                f"the {self.name} law takes {', '.join(self.parameters)}; got {', '.join(given) or 'none'}"
            )
        values = [x, *(given[name] for name in self.parameters)]
        model = next((value for value in values if isinstance(value, Tensor)), None)
        tensors = [as_tensor(value).double().to("cpu" if model is None else model.device) for value in values]
        for name, value in zip(self.parameters, tensors[1:], strict=True):
            if name not in self.signed and (value < 0 if name in self.may_vanish else value <= 0).any():
                raise InputError(f"the {self.name} law's {name} must be positive")
        return model, list(torch.broadcast_tensors(*tensors))

    def _evaluate(self, function: Callable[..., Tensor], outside: float, x: Array, given: dict[str, Array]) -> Array:
        model, tensors = self._tensors(x, given)
        parts = zip(*(tensor.flatten().split(1 << 15) for tensor in tensors), strict=True)
        result = torch.cat([function(*part) for part in parts]).view(tensors[0].shape)
        return like(model, result.masked_fill(tensors[0] <= 0, outside) if self.positive_support else result)

    def log_pdf(self, x: Array, **parameters: Array) -> Array:
        return self._evaluate(self._log_pdf, -torch.inf, x, parameters)

    def pdf(self, x: Array, **parameters: Array) -> Array:
        return self._evaluate(lambda *values: self._log_pdf(*values).exp(), 0, x, parameters)

    def cdf(self, x: Array, **parameters: Array) -> Array:
        return self._evaluate(lambda *values: self._cdf(*values).clamp(0, 1), 0, x, parameters)

    def unchecked_cdf(self, x: Tensor, parameters: list[Tensor]) -> Tensor:
        """For x of at least 0, and fitted parameters in their order."""
        return self._cdf(*torch.broadcast_tensors(x.double().clamp(min=1e-300), *parameters))

    def sample(self, size: int | tuple[int, ...], seed: int | None = None, **parameters: Array) -> Array:
        """Independent draws. With a `seed` they are repeatable, and torch's own generator is left as it was."""
        model, (_, *tensors) = self._tensors(0, parameters)
        device = tensors[0].device
        with torch.random.fork_rng([device] if device.type == "cuda" else [], enabled=seed is not None):
            if seed is not None:
                (
                    torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
                ).manual_seed(seed)
            return like(model, self._draw(*(tensor.expand(size) for tensor in tensors)))


@shared
def _fitted(sums: Sums, law: Law) -> Any:
    return law._fit(sums)


def law_named(name: str) -> Law:
    if name not in LAWS:
        raise unknown("family", name, LAWS)
    return LAWS[name]

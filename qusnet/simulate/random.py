"""Counter-based random numbers: a sample's draws depend on its key alone, whatever the batch, rank or device."""

import hashlib
import math

import torch
from torch import Tensor

_GOLDEN = 0x9E3779B97F4A7C15 - (1 << 64)
_MIXERS = ((30, 0xBF58476D1CE4E5B9 - (1 << 64)), (27, 0x94D049BB133111EB - (1 << 64)))
_FIELD = 21  # bits per uniform; one 64-bit hash yields three


def key_of(*parts: object) -> int:
    """A 63-bit key from any printable parts, such as (seed, split, epoch, index)."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()) >> 1


def _hash(state: Tensor) -> Tensor:
    """The SplitMix64 finaliser, in place; the masks make torch's signed shifts logical."""
    for shift, multiplier in _MIXERS:
        state.bitwise_xor_((state >> shift).bitwise_and_((1 << 64 - shift) - 1)).mul_(multiplier)
    return state.bitwise_xor_((state >> 31).bitwise_and_((1 << 33) - 1))


def _uniforms(bits: Tensor, count: int) -> list[Tensor]:
    """Up to three independent uniforms within (0, 1) from each hash."""
    return [
        (bits >> _FIELD * field).bitwise_and_((1 << _FIELD) - 1).float().add_(0.5).mul_(2.0**-_FIELD)
        for field in range(count)
    ]


def to_normal(uniform: Tensor) -> Tensor:
    """Standard normal values from uniform ones."""
    return (2 * uniform - 1).erfinv_().mul_(math.sqrt(2))


class Streams:
    """One random stream per sample of a batch. Every draw has the batch as its first axis."""

    def __init__(self, keys: list[int], device: torch.device | str = "cpu") -> None:
        self.keys = keys
        self.device = torch.device(device)
        self._states = torch.tensor(keys, dtype=torch.int64).to(self.device)
        self._draws = 0

    def __len__(self) -> int:
        return len(self.keys)

    def child(self, name: str, rows: list[int] | None = None) -> "Streams":
        """Independent streams for all samples, or those at `rows`; drawing from them leaves these untouched."""
        keys = self.keys if rows is None else [self.keys[row] for row in rows]
        return Streams([key_of(key, name) for key in keys], self.device)

    def _next(self) -> Tensor:
        self._draws += 1
        return _hash(self._states + self._draws * 0x632BE59BD9B4E01 % (1 << 62))

    def _bits(self, shape: tuple[int, ...]) -> Tensor:
        counter = torch.arange(math.prod(shape), device=self.device) * _GOLDEN
        return _hash(self._next()[:, None] + counter).view(len(self), *shape)

    def uniform(self, low: float = 0.0, high: float = 1.0, shape: tuple[int, ...] = ()) -> Tensor:
        return _uniforms(self._bits(shape), 1)[0] * (high - low) + low

    def log_uniform(self, low: float, high: float, shape: tuple[int, ...] = ()) -> Tensor:
        return self.uniform(math.log(low), math.log(high), shape).exp()

    def chance(self, probability: float, shape: tuple[int, ...] = ()) -> Tensor:
        return self.uniform(shape=shape) < probability

    def normal(self, shape: tuple[int, ...] = ()) -> Tensor:
        return to_normal(self.uniform(shape=shape))

    def complex_normal(self, shape: tuple[int, ...] = ()) -> Tensor:
        """Real and imaginary parts are each standard normal."""
        real, imaginary = _uniforms(self._bits(shape), 2)
        return torch.complex(to_normal(real), to_normal(imaginary))

    def gamma(self, concentration: Tensor) -> Tensor:
        """Gamma(concentration, 1) values, of the argument's (batch, ...) shape.

        Marsaglia and Tsang's method draws Gamma(concentration + 1), with three tries each so that every sample uses the
        same counters; all three fail less than once in 10^4, which leaves the mean in place.
        """
        shape = tuple(concentration.shape[1:])
        d = concentration + 2 / 3
        spread = (9 * d).rsqrt()
        cube = torch.ones_like(d)
        for _ in range(3):
            first, second, boost = _uniforms(self._bits(shape), 3)
            normal = to_normal(first)
            trial = (1 + spread * normal).clamp_(min=1e-6) ** 3
            cube = torch.where(second.log() < normal**2 / 2 + d * (1 - trial + trial.log()), trial, cube)
        return d * cube * (boost.log() / concentration).exp()

    def poisson(self, rate: Tensor) -> Tensor:
        """Counts for (batch, ...) rates. Unlike the other draws, they differ between CPU and GPU."""
        self._draws += 1
        generator = torch.Generator(rate.device)
        seeds = (key_of(key, self._draws) for key in self.keys)
        return torch.stack(
            [torch.poisson(row, generator.manual_seed(seed)) for row, seed in zip(rate, seeds, strict=True)]
        ).long()

    def ragged(self, counts: Tensor) -> tuple[Tensor, Tensor]:
        """For `counts[b]` items of each sample b: the items' sample numbers, and (4, items) uniforms of 16 bits."""
        owner = torch.repeat_interleave(counts)
        counter = torch.arange(len(owner), device=self.device).mul_(_GOLDEN)
        before = (counts.cumsum(0) - counts) * _GOLDEN
        fields = _hash((self._next() - before).index_select(0, owner).add_(counter)).view(torch.int16).view(-1, 4)
        return owner, fields.T.to(torch.float32, memory_format=torch.contiguous_format).add_(32768.5).mul_(2.0**-16)

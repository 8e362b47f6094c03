"""Scanning tissue: from its maps, through a random rig and receiver, to a recorded frame and its truth."""

import math
import random
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from qusnet.simulate.frames.anatomy import add_reflectors, dimming, random_anatomy, random_wires
from qusnet.simulate.frames.beams import beams_of
from qusnet.simulate.frames.imaging import echoes_of, over_domain
from qusnet.simulate.frames.lattice import reflectivity
from qusnet.simulate.frames.receiver import Receiver, random_receiver, record
from qusnet.simulate.frames.records import batched
from qusnet.simulate.frames.rig import Rig
from qusnet.simulate.frames.tissue import Tissue
from qusnet.simulate.random import Streams

_LOG10_ALPHA_LIMITS = (-0.9, 1.9)  # however far the beam takes it
_TAILS = (1.1, 1.9)  # of the scatterers' intensities: from nearly complex normal, to normal ones in a thick beam
_FOLLOWING_CHANCE = 0.75  # that density is flat within a shape, so alpha follows the beam; otherwise alpha is flat


class ScannedFrames(NamedTuple):
    """All are (batch, rows, lines), or broadcast against that.

    Attributes:
        signal: Complex, demodulated at each rig's carrier.
        log10_alpha: Of the tissue within the local beam. Reflectors and noise do not count.
        snr: The tissue's mean echo power over that of noise, rounding and clutter; 0 in fluid and on dead lines.
        received: The signal before the receiver's gain, with noise of `noise_rms` in it.
    """

    signal: Tensor
    log10_alpha: Tensor
    snr: Tensor
    received: Tensor
    noise_rms: Tensor


class _Scatterers[Value: (float, Tensor)](NamedTuple):
    tail: Value
    follows_beam: Value
    coherent_phase: Value


def _random_scatterers(draw: random.Random) -> _Scatterers[float]:
    return _Scatterers(draw.uniform(*_TAILS), draw.random() < _FOLLOWING_CHANCE, draw.uniform(0, 2 * math.pi))


def _receiver(draw: random.Random, rig: Rig[float], noise: float | None, rows: int) -> Receiver[float]:
    receiver = random_receiver(draw, rig, rows)
    return receiver if noise is None else receiver._replace(noise=noise)


def scan_tissue(
    streams: Streams,
    draws: Sequence[random.Random],
    rigs: Sequence[Rig[float]],
    noises: Sequence[float | None],
    tissue: Tissue,
    *,
    anatomy_chance: float,
    at_focus: bool = False,
) -> ScannedFrames:
    """The tissue's alpha is what it has in the frame's typical beam, or else `at_focus`, where it sets the density.

    `noises` are levels in dB over the tissue, or None for random ones.
    `anatomy_chance` is that of each kind of thing besides tissue: fluid, a shadow, an interface, and wires.
    """
    _, rows, lines = tissue.log10_alpha.shape
    shape, device = (rows, lines), streams.device
    rig = batched(rigs, device)
    scatterers: _Scatterers[Tensor] = batched([_random_scatterers(draw) for draw in draws], device)
    anatomy = batched([random_anatomy(draw, shape, anatomy_chance) for draw in draws], device)
    wires = batched([wire for draw in draws for wire in random_wires(draw, shape, anatomy_chance)], device)
    receiver = batched([_receiver(*own, rows) for own in zip(draws, rigs, noises, strict=True)], device)
    beams = beams_of(rig, shape)

    log_volume = beams.volume.log10()
    if at_focus:
        widening = log_volume - beams.focal_volume.log10()
    else:
        widening = scatterers.follows_beam * (log_volume - log_volume.mean((1, 2), keepdim=True))
    log10_alpha = (tissue.log10_alpha + widening).clamp(*_LOG10_ALPHA_LIMITS)
    dimmed, is_fluid = dimming(anatomy, shape)
    brightness = tissue.brightness * tissue.shading * dimmed
    excess = 2 * beams.area * (log10_alpha * -math.log(10)).exp()
    excess, all_brightness = over_domain(torch.stack([excess, brightness], 1)).unbind(1)
    lattice = reflectivity(streams, excess, all_brightness, scatterers.tail)
    add_reflectors(lattice, anatomy, wires, cycles_per_row=2 * rig.carrier * rig.row_step)

    power = brightness.square() * beams.power
    coherent = tissue.k * (power / 2).sqrt() * (1j * scatterers.coherent_phase).exp()
    recording = record(streams, echoes_of(lattice, beams) + coherent, receiver, beams)
    snr = (power / recording.disturbance).masked_fill(is_fluid | recording.is_dead, 0)
    return ScannedFrames(recording.signal, log10_alpha, snr, recording.received, recording.noise_rms)

"""Splits by patient, so that no model is scored on a patient whom it has seen."""

import random
from typing import NamedTuple


class HoldOut(NamedTuple):
    """The patients of each split."""

    train: list[str]
    val: list[str]
    test: list[str]


def held_out_count(count: int, fraction: float) -> int:
    """How many of `count` patients or frames a held-out split takes: at least one."""
    return max(round(count * fraction), 1)


def hold_out(patients: list[str], fraction: float, seed_key: int) -> HoldOut:
    """Set `fraction` of at least three patients aside for validation, and as many for the test.

    One always stays for training. A stopped run resumes on the same split only while this assignment stays as it is.
    """
    shuffled = list(patients)
    random.Random(seed_key).shuffle(shuffled)
    most = (len(shuffled) - 1) // 2
    held = min(held_out_count(len(shuffled), fraction), most)
    return HoldOut(train=shuffled[2 * held :], val=shuffled[held : 2 * held], test=shuffled[:held])

"""Errors of log10 alpha and coverage of the HK posterior, on draws from its prior: python benchmarks/accuracy.py."""

import numpy as np
import torch

import qusnet
from qusnet.simulate.random import Streams
from qusnet.simulate.tissue import correlated_hk
from qusnet.stats.laws import LAWS

REGIONS = 600
NARROW = {"log10_alpha": (-0.3, 1.3), "k": (0, 1.25)}
WHOLE = {"log10_alpha": (-1, 2), "k": (0, 3)}
CASES = {
    "1024 independent; log10 alpha in [-0.3, 1.3], k / sqrt(alpha) in [0, 1.25]": NARROW | {"k_per_root_alpha": True},
    "1024 independent; the same alpha, k in [0, 1.25]": NARROW,
    "1024 independent; the default prior": WHOLE,
    "160 x 60 correlated, cells of 6 x 2.5; the default prior": WHOLE,
}


def main() -> None:
    print("| Samples and prior | Posterior | XU | 90% interval covers |", "|---" * 4 + "|", sep="\n")
    for name, prior in CASES.items():
        random = np.random.default_rng(0)
        truth, k = (random.uniform(*prior[key], (REGIONS, 1)) for key in ("log10_alpha", "k"))
        k = k * 10 ** (truth / 2 * prior.get("k_per_root_alpha", False))
        if "correlated" in name:
            alphas, ks = (torch.tensor(values[..., None]).float() for values in (truth, k))
            samples = (
                correlated_hk(Streams(list(range(REGIONS))), alphas.expand(-1, 160, 60), ks, (6, 2.5)).abs().numpy()
            )
        else:
            samples = LAWS["hk"].sample((REGIONS, 1024), seed=0, alpha=10**truth, k=k, sigma=1)
        posterior = qusnet.hk_posterior(samples, **prior)
        xu = qusnet.patch_statistics(samples, "hk_log10_alpha")
        errors = (np.median(np.abs(estimate["hk_log10_alpha"] - truth[:, 0])) for estimate in (posterior, xu))
        covered = np.mean(
            (posterior["hk_log10_alpha_low"] <= truth[:, 0]) & (truth[:, 0] <= posterior["hk_log10_alpha_high"])
        )
        print(f"| {name}", *(f"{error:.3f}" for error in errors), f"{covered:.0%} |", sep=" | ", flush=True)


if __name__ == "__main__":
    main()

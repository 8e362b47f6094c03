"""qusnet simulate"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

from qusnet.cli import options as shared
from qusnet.errors import InputError

_PHANTOM = {
    "density": "scatterers per focal resolution cell (default: 16)",
    "inclusion": "density of a round inclusion (default: none)",
    "diameter": "of the inclusion (default: 0.48 of the focal depth)",
    "contrast": "brightness of the inclusion in dB (default: 0)",
    "top": "depth of the first sample, as 10mm (default: 0.4 of the focal depth)",
    "height": "default: 1.2 focal depths",
    "width": "default: 1.2 focal depths",
    "slab": "thickness in elevation (default: 0.04 focal depths)",
    "k": "coherent amplitude over the diffuse sigma (default: 0)",
    "snr": "in dB at the top (default: no noise)",
    "clip": "converter limit over the RF's rms (default: none)",
    "attenuation": "in dB/cm/MHz (default: the probe's)",
    "aberration": "rms phase error in radians (default: the probe's)",
}


def register(commands: Any) -> None:
    kinds = shared.add_command(
        commands, "simulate", "write simulated scans with their truth and a cohort table", run
    ).add_subparsers(title="kinds", dest="kind", required=True)
    phantom = kinds.add_parser("phantom", help="Field-style RF of point scatterers")
    phantom.add_argument("--probe", default="paper", help="paper, shifted, linear, abdominal, preclinical or random")
    phantom.add_argument("--frames", type=shared.count, default=1, help="independent frames (default: 1)")
    phantom.add_argument("--gain-control", action="store_true", help="make up for the attenuation")
    for name, text in _PHANTOM.items():
        phantom.add_argument(f"--{name}", type=shared.number, metavar="X", help=text)
    shared.add_device(phantom)

    nodes = kinds.add_parser("nodes", help="lymph-node volumes, for qusnet fit")
    nodes.add_argument("--count", type=shared.count, default=4, help="every other one is cancerous (default: 4)")

    cohort = kinds.add_parser("cohort", help="tumours with outcomes, for qusnet features")
    cohort.add_argument("--patients", type=shared.count, default=40, help="default: 40")
    cohort.add_argument("--slices", type=shared.count, help="per tumour (default: 4)")
    cohort.add_argument("--shape", type=shared.counts, metavar="DxL", help="samples and lines (default: 128x112)")
    cohort.add_argument(
        "--difference",
        type=shared.number,
        metavar="X",
        help="between the classes; 0 makes labels meaningless (default: 1)",
    )
    cohort.add_argument("--variation", type=shared.number, metavar="X", help="between patients (default: 1)")
    for parser in (phantom, nodes, cohort):
        shared.add_output(parser)
        parser.add_argument("--seed", type=int, default=0)


def _phantom(options: argparse.Namespace, folder: Path) -> None:
    import random

    from qusnet.arrays import pick_device
    from qusnet.simulate.export import write_phantom
    from qusnet.simulate.phantom import Phantom
    from qusnet.simulate.probe import preset, random_probe

    probe = random_probe(random.Random(options.seed)) if options.probe == "random" else preset(options.probe)
    probe = replace(
        probe,
        **{name: value for name in ("attenuation", "aberration") if (value := getattr(options, name)) is not None},
    )
    sizes = {
        name: share * probe.focus
        for name, share in {"top": 0.4, "height": 1.2, "width": 1.2, "slab": 0.04, "diameter": 0.48}.items()
    }
    settings: dict[str, Any] = sizes | shared.fields_given(options, Phantom) | {"probe": probe}
    write_phantom(
        folder,
        Phantom(**settings),
        options.frames,
        options.seed,
        pick_device(options.device),
    )


def run(options: argparse.Namespace) -> None:
    from qusnet.simulate.export import COHORT, write_nodes, write_tumours
    from qusnet.simulate.tissue import Tumours

    with shared.result(options, f"simulate {options.kind}") as draft:
        if options.kind == "phantom":
            _phantom(options, draft.folder)
        elif options.kind == "nodes":
            write_nodes(draft.folder, options.count, options.seed)
        elif options.shape and len(options.shape) != 2:
            raise InputError("--shape is two sizes, as 128x112")
        else:
            write_tumours(draft.folder, Tumours(**shared.fields_given(options, Tumours)), options.patients)
    print(f"Cohort table: {(options.out / COHORT).resolve()}")

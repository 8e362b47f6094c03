"""Writing simulated scans as files that `load_scan` reads, with a cohort table beside them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from tqdm import tqdm

from qusnet import formats
from qusnet.errors import InputError
from qusnet.files import write_json
from qusnet.simulate import livers, tissue
from qusnet.simulate.phantom import Phantom
from qusnet.simulate.random import Streams, key_of
from qusnet.tables import write_csv

COHORT = "cohort.csv"
NON_RESPONDER = "non-responder"

# These limits keep a mistyped number from filling the disk or the memory.
_MOST_SCANS = 2000
_MOST_RF_SAMPLES = 1 << 29  # 2 GB in single precision
_MOST_SLICES = 200
_LONGEST_SIDE = 2048

_SHEET_BAND, _SHEET_POINTS = (0.4, 1.6), 13  # over the centre frequency
_SHORTEST_SIDE = 16  # samples in a slice, of which its tumour spans about half
_DEVELOPED_DENSITY = 10  # scatterers per resolution cell above which the density paper calls speckle fully developed


def _counted(count: int, what: str) -> Iterable[int]:
    """The numbers below `count`, with a progress bar."""
    if not 1 <= count <= _MOST_SCANS:
        raise InputError(f"the number of {what} must be between 1 and {_MOST_SCANS}, not {count}")
    return tqdm(range(count), what, disable=None, leave=False)


def _write_patient(
    folder: Path, name: str, *, scan: Mapping[str, Any], masks: Mapping[str, Any], label: str
) -> dict[str, str]:
    """Write a scan and its masks, and return their row of the cohort table."""
    scan_file, mask_file = f"{name}.npz", f"{name}_mask.npz"
    np.savez(folder / scan_file, **scan)  # speckle hardly compresses
    np.savez_compressed(folder / mask_file, **masks)
    return {"scan": scan_file, "mask": mask_file, "patient": name, "label": label}


def _label_of(phantom: Phantom) -> str:
    """Empty for one with two densities."""
    if phantom.inclusion:
        return ""
    return "developed" if phantom.density > _DEVELOPED_DENSITY else "sparse"


def write_phantom(folder: Path, phantom: Phantom, frames: int, seed: int, device: torch.device) -> None:
    """`phantom.npz`, and `truth.npz` with the density, the effective log10 alpha and the Nakagami m."""
    field = phantom.field(device)
    depth, lines = field.shape
    if frames * depth * lines > _MOST_RF_SAMPLES:
        raise InputError("that is over 2 GB of RF; simulate fewer frames")
    rf = []
    for frame in _counted(frames, "frames"):
        streams = Streams([key_of(seed, "phantom", frame)], device)
        frame_rf, truth = phantom.scan(streams, field)
        rf.append(frame_rf.cpu())

    scan_file, truth_file = "phantom.npz", "truth.npz"
    probe = phantom.probe
    facts: dict[str, Any] = {"fs": probe.fs, "fc": probe.fc, "sound_speed": probe.sound_speed, **probe.line_facts}
    if probe.transmit == "focused" and len(probe.foci) < 2:
        facts["transmit_focus"] = probe.focus
    np.savez(folder / scan_file, rf=torch.cat(rf), start_depth=phantom.top, **facts)
    true_maps: dict[str, Any] = {name: values.cpu() for name, values in truth.items()}
    np.savez(folder / truth_file, **true_maps)
    row = {"scan": scan_file, "truth": truth_file, "patient": "phantom", "label": _label_of(phantom)}
    write_csv(folder / COHORT, [row])
    if phantom.inclusion is None and not phantom.contrast and not phantom.gain_control:
        _write_reference(folder / "reference.yaml", phantom, scan_file)


def _write_reference(path: Path, phantom: Phantom, scan_file: str) -> None:
    """The sheet that makes a uniform phantom a reference for others."""
    frequencies = torch.linspace(*_SHEET_BAND, _SHEET_POINTS) * phantom.probe.fc
    table = zip(frequencies.tolist(), phantom.backscatter(frequencies.double()).tolist(), strict=True)
    sheet = {
        "format": formats.REFERENCE.version,
        "scan": scan_file,
        "attenuation": phantom.probe.attenuation,
        "backscatter": {f"{hertz / 1e6:.4g}MHz": float(f"{value:.4g}") for hertz, value in table},
    }
    path.write_text(yaml.safe_dump(sheet, sort_keys=False), "utf-8")


def write_nodes(folder: Path, count: int, seed: int) -> None:
    """Lymph nodes, of which every other one is cancerous."""
    rows = []
    for index in _counted(count, "nodes"):
        cancerous = index % 2 == 1
        rf, media = tissue.lymph_node(key_of(seed, "node", index), cancerous)
        scan = {"rf": rf, **tissue.NODE_FACTS}
        label = "cancerous" if cancerous else "benign"
        rows.append(_write_patient(folder, f"node{index:03}", scan=scan, masks=media, label=label))
    write_csv(folder / COHORT, rows)


def write_tumours(folder: Path, tumours: tissue.Tumours, patients: int) -> None:
    """One tumour per patient, of whom every other one responds."""
    sides_fit = all(_SHORTEST_SIDE <= side <= _LONGEST_SIDE for side in tumours.shape)
    if not (sides_fit and 1 <= tumours.slices <= _MOST_SLICES):
        raise InputError(
            f"a tumour has 1 to {_MOST_SLICES} slices of {_SHORTEST_SIDE} to {_LONGEST_SIDE} samples each way"
        )
    rows = []
    for index in _counted(patients, "patients"):
        responder = index % 2 == 0
        envelope, mask = tumours(index, responder)
        scan = {"envelope": envelope, "depth_axis": 1, **tissue.TUMOUR_FACTS}
        label = "responder" if responder else NON_RESPONDER
        rows.append(_write_patient(folder, f"patient{index:03}", scan=scan, masks={"tumour": mask}, label=label))
    write_csv(folder / COHORT, rows)


def write_livers(folder: Path, patients: int, visits: int, seed: int) -> None:
    """Each visit's scan, and one file of regions for them all."""
    regions_file = "regions.json"
    write_json(folder / regions_file, {"regions": [livers.REGION]})
    rows = []
    for index in _counted(patients * visits, "scans"):
        patient, visit = divmod(index, visits)
        liver, name = livers.Liver.drawn(seed, patient), f"liver{patient:03}"
        scan_file = f"{name}_{visit + 1}.npz"
        scan: dict[str, Any] = {"rf": liver.rf(visit), **livers.FACTS}
        np.savez(folder / scan_file, **scan)
        about = {"fat_percent": liver.fat, "grade": f"S{liver.grade}", "label": "fatty" if liver.grade else "lean"}
        rows.append({"scan": scan_file, "mask": regions_file, "patient": name, "visit": visit + 1, **about})
    write_csv(folder / COHORT, rows)

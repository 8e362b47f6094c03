"""Clarius captures as they are downloaded: a tar of lzop files, with each frame's gain beside them."""

import shutil
import struct
import subprocess
import tarfile
import zlib

import numpy as np
import pytest
from helpers import rf_of, speckle
from lzallright import LZOCompressor

from qusnet import InputError, load_scan, parametric_maps
from qusnet.scan.readers.lzop import decompress

FS, DELAY = 15e6, 30
MILLIMETRES = (DELAY + np.arange(400)) * 770e3 / FS
GAINS = [(10, 10), (16, 22), (4, 28)]
"""Each frame's gain in dB at 0 and at 30 mm."""
ECHOES = rf_of(speckle((3, 400, 48))) * 100


def lzop(data, block=1 << 14):
    header = struct.pack(">HHHBBIIIIB", 0x1040, 0x20A0, 0x0940, 1, 5, 0x03000001, 0, 0, 0, 0)
    pieces = [b"\x89LZO\0\r\n\x1a\n", header, struct.pack(">I", zlib.adler32(header))]
    for start in range(0, len(data), block):
        plain = data[start : start + block]
        packed = min(plain, LZOCompressor().compress(plain), key=len)
        pieces += [struct.pack(">III", len(plain), len(packed), zlib.adler32(plain)), packed]
    return b"".join([*pieces, bytes(4)])


def write_archive(folder, curves_in="env"):
    """Returns the .tar, and the samples as the scanner stored them."""
    decibels = np.array([np.interp(MILLIMETRES, (0, 30), gain) for gain in GAINS])
    stored = (ECHOES * 10 ** (decibels[..., None] / 20)).round().astype("<i2")
    stored[:, -60:] = 0  # so that some blocks compress
    frames = b"".join(struct.pack("<Q", 1000 * index) + frame.T.tobytes() for index, frame in enumerate(stored))
    curves = [f"{{ 0.00mm, {top:.2f}dB }}{{ 30.00mm, {bottom:.2f}dB }}" for top, bottom in GAINS]
    delay = 100 * (curves_in == "env")  # the picture's frames fall between those of the RF
    files = {
        "t_rf.raw.lzo": lzop(struct.pack("<5I", 0, 3, 48, 400, 2) + frames),
        "t_env.raw.lzo": lzop(struct.pack("<5I", 0, 1, 8, 8, 1) + bytes(72)),
        "t_rf.yml": f"tgc: {curves[0]}\ntype: RF\nsampling rate: 15 MHz\ndelay samples: {DELAY}\n".encode(),
        "t_env.yml": b"type: B pre-scan\n",
        "t_rf.tgc": b"frames: 3\n\ntimestamp: 0 \ntimestamp: 1000 \ntimestamp: 2000 ",
    }
    if curves_in:
        lines = [f"timestamp: {1000 * index + delay} {curve}\n" for index, curve in enumerate(curves)]
        files[f"t_{curves_in}.tgc"] = "".join(lines).encode()
    folder.mkdir()
    with tarfile.open(folder / "capture.tar", "w") as archive:
        for name, content in files.items():
            (folder / name).write_bytes(content)
            archive.add(folder / name, f"exam/{name}")
    return folder / "capture.tar", stored


def power(scan):
    """Of each frame's upper and lower part, over the true echoes'."""
    omega = parametric_maps(scan, "nakagami_omega", (120, 40), compensate=False)["nakagami_omega"]
    return omega[:, [70, 260], 24] / 100**2


@pytest.mark.parametrize("curves_in", ["env", "rf"])
@pytest.mark.parametrize("name", ["capture.tar", "t_rf.raw.lzo"])
def test_each_frames_gain_is_undone(tmp_path, name, curves_in):
    _, stored = write_archive(tmp_path / "a", curves_in)
    scan = load_scan(tmp_path / "a" / name)
    np.testing.assert_array_equal(scan.data, stored)
    np.testing.assert_allclose(power(scan), 1, rtol=0.25)
    np.testing.assert_allclose(power(scan.frames(2, 3)), power(scan)[2:], rtol=1e-4)


def test_a_fixed_gain_comes_from_the_side_car(tmp_path):
    path, _ = write_archive(tmp_path / "a", curves_in=None)
    np.testing.assert_allclose(power(load_scan(path))[0], 1, rtol=0.25)
    with pytest.raises(InputError, match="log-compressed"):
        load_scan(path, variable="env")


def test_a_damaged_block_is_refused(tmp_path):
    write_archive(tmp_path / "a")
    path = tmp_path / "a/t_rf.raw.lzo"
    whole = path.read_bytes()
    for damaged in (whole[:-9], whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            load_scan(path)


@pytest.mark.skipif(not shutil.which("lzop"), reason="needs lzop")
@pytest.mark.parametrize("options", [[], ["-9"], ["--crc32"], ["--no-checksum"], ["-CC"]])
def test_files_of_lzop_itself(tmp_path, options):
    data = bytes(300_000) + np.random.default_rng(0).bytes(600_000) + b"echo" * 1000
    (tmp_path / "data").write_bytes(data)
    subprocess.run(["lzop", *options, tmp_path / "data"], check=True)
    with (tmp_path / "data.lzo").open("rb") as file:
        assert decompress(file) == data

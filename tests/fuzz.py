"""Feeds damaged files to the parsers that qusnet has of its own: python tests/fuzz.py FOLDER TRIALS."""

import random
import resource
import sys
import time
from pathlib import Path

import numpy as np
from helpers import write_itk
from test_clarius import write_archive
from test_readers import RF, write_clarius, write_ultrasonix

from qusnet import InputError, load_scan
from qusnet.scan.cohort import read_cohort

INSERTS = [
    b"\xff\xff\xff\x7f",
    b"\xff\xff\xff\xff",
    b"\0\0\0\0",
    b"999999999",
    b"-1",
    b"1e999",
    b"\n",
    b'"',
    b";",
    b",",
    b"nan",
]


def damaged(data, draw):
    data = bytearray(data)
    for _ in range(draw.randint(1, 3)):
        at, insert = draw.randrange(min(len(data), draw.choice([80, 400]))), draw.choice([*INSERTS, draw.randbytes(1)])
        data[at : at + draw.choice([0, len(insert), len(insert), 9])] = insert
    return data[: draw.choice([None, None, None, draw.randrange(len(data))])]


def main(folder, trials):
    np.save(folder / "a.npy", RF)
    np.savez(folder / "a.npz", rf=RF, fs=4e7)
    np.savetxt(folder / "a.csv", RF[0], "%d", ",")
    (folder / "cohort.csv").write_text("scan,patient,label,frame,fs\na.npy,1,yes,0,40MHz\na.npy,2,no,1,4e7\n")
    scans = [
        folder / "a.npy",
        folder / "a.npz",
        folder / "a.csv",
        write_ultrasonix(folder / "a.rf"),
        write_clarius(folder / "a.raw"),
        write_itk(folder / "a.mha", RF),
        write_archive(folder / "capture")[0],
        folder / "capture/t_rf.raw.lzo",
    ]
    cases = [(path, lambda path=path: load_scan(path).data) for path in scans]
    cases += [
        (folder / "a.yml", lambda: load_scan(folder / "a.raw")),
        (folder / "cohort.csv", lambda: [entry.open() for entry in read_cohort(folder / "cohort.csv")]),
    ]
    for _, read in cases:
        read()
    if sys.platform == "linux":
        in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + (1 << 30),) * 2)

    for path, read in cases:
        whole = path.read_bytes()
        for trial in range(trials):
            path.write_bytes(damaged(whole, random.Random(trial)))
            started = time.process_time()
            try:
                read()
            except InputError as error:
                assert not isinstance(error.__cause__, MemoryError) and "\n" not in str(error), (
                    path.name,
                    trial,
                    error,
                )
            assert time.process_time() - started < 5, (path.name, trial)
        path.write_bytes(whole)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))

# Your own scans, from a cohort table, split by patient.
_target_: qusnet.training.scan_data.ScanData
cohort: ???
split: patient  # or frames, for phantoms
held_out: 0.2  # for validation, and again for the test
gap: 1  # unused frames between blocks
frames_per_scan: 64
crop: [192, 128]  # for map networks
train: 1024
val: 512
test: 512
batch_size: 32
seed: ${seed}

_target_: qusnet.training.tracking.WandbTracker
project: qusnet
entity: null
offline: false  # runs are offline anyway without a login
share_patient_data: false  # whether runs on real scans upload pictures, per-patient tables, paths and the model

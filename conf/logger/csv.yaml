_target_: qusnet.training.tracking.CSVTracker

_target_: qusnet.training.tracking.TensorBoardTracker

"""Train or evaluate a model: python train.py experiment=NAME [overrides]. The same as `qusnet train`."""

from qusnet.training.entry import main

if __name__ == "__main__":
    main()

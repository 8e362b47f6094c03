"""Training: all use of Lightning, Hydra and wandb."""

import os

# Both libraries would otherwise contact their makers.
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
os.environ.setdefault("WANDB_ERROR_REPORTING", "false")

"""qusnet features and qusnet predict"""

import argparse
from pathlib import Path
from typing import Any

from qusnet.cli import options as shared
from qusnet.files import check_free, new_folder


def register(commands: Any) -> None:
    features = shared.add_command(
        commands, "features", "compute texture features for each slice of a cohort", run_features
    )
    predict = shared.add_command(commands, "predict", "apply a trained outcome model to new patients", run_predict)
    predict.add_argument("model", metavar="RUN", help="a run directory of experiment=fractal or experiment=chw")
    for parser in (features, predict):
        parser.add_argument("cohort", type=Path, metavar="COHORT.csv")
        shared.add_output(parser)
        parser.add_argument("--cache", type=Path, metavar="DIR", help="default: $QUSNET_CACHE or ~/.cache/qusnet")
        shared.add_device(parser)
    features.add_argument(
        "--laws",
        type=shared.names,
        metavar="A,B",
        help="default: nakagami,rayleigh,rician,k,nig; nig is by far the slowest",
    )
    features.add_argument(
        "--window", type=shared.count, metavar="N", help="of the parametric images, in samples (default: 15)"
    )
    features.add_argument(
        "--fractal-windows", type=shared.counts, metavar="A,B", help="of the fractal dimension (default: 9)"
    )
    features.add_argument("--order", type=int, metavar="N", help="highest order of the circular harmonics (default: 2)")
    features.add_argument("--scales", type=int, metavar="J", help="their scales; 0 leaves them out (default: 8)")
    features.add_argument(
        "--models", type=shared.words, metavar="A,B", help="models whose maps are summarised too, such as density,maps"
    )


def _table(options: argparse.Namespace, settings: Any) -> Any:
    from qusnet.analysis.feature_table import cohort_features
    from qusnet.arrays import pick_device
    from qusnet.scan.cohort import read_cohort

    check_free(options.out, options.overwrite)
    return cohort_features(read_cohort(options.cohort), settings, pick_device(options.device), options.cache)


def _write(options: argparse.Namespace, tables: dict[str, Any], record: dict[str, Any]) -> None:
    from qusnet.report.export import write_csv, write_settings

    with new_folder(options.out, options.overwrite) as scratch:
        for name, table in tables.items():
            write_csv(scratch / name, table.to_dict("records"))
        write_settings(scratch, shared.record_of(options) | record)
    for name, table in tables.items():
        print(f"{len(table)} rows: {(options.out / name).resolve()}")


def run_features(options: argparse.Namespace) -> None:
    from dataclasses import asdict

    from qusnet.analysis.features import FORMAT, FeatureSettings

    settings = FeatureSettings(**shared.fields_given(options, FeatureSettings))
    _write(options, {"features.csv": _table(options, settings)}, {"features": {"format": FORMAT, **asdict(settings)}})


def run_predict(options: argparse.Namespace) -> None:
    from qusnet.analysis.outcome import OutcomeModel

    model = OutcomeModel.load(options.model)
    slices, tumours = model.predict(_table(options, model.settings))
    print(f"A score above 0 predicts {model.classes[1]!r}.")
    _write(options, {"tumours.csv": tumours, "slices.csv": slices}, {"positive": model.classes[1]})

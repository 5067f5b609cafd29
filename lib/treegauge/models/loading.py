"""--model becomes a model. Nothing that is read from a file is ever run."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from treegauge.data.formats.files import first_line
from treegauge.errors import UserError
from treegauge.models import saved
from treegauge.models.ensemble import Ensemble
from treegauge.models.foreign import estimator, lgbm, xgb
from treegauge.models.foreign.mllib import pipeline, reading
from treegauge.models.foreign.request import Request
from treegauge.models.manifest import FILE
from treegauge.models.model import Model
from treegauge.spark.storage import Place, locate

type Opened = Model | pipeline.Pipeline

_KNOWN = "a model that treegauge or MLlib saved, an XGBoost JSON or UBJ file, or a LightGBM text file"
_SAVE_IT = "Run tree or forest again with --save-model."
# A pickle, or one of the ways in which joblib compresses one.
_PICKLE = re.compile(
    rb"\x80[\x02-\x05]|\x78[\x01\x5e\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ|\x5d\x00\x00|\x04\x22\x4d\x18|ZF0x"
)
_PICKLE_NAMES = (".pkl", ".pickle", ".joblib")


def open_model(source: Any, request: Request, work: Callable[[], Place]) -> Opened:
    """From a path or URI, a result that grew a model, or a model object."""
    is_path = isinstance(source, str | os.PathLike)
    model = _from_path(locate(os.fspath(source)), request, work) if is_path else _from_object(source, request, work)
    if isinstance(model, Model) and not isinstance(model, estimator.Estimator):
        request.read_for(model.predictors)
    return model


def read_own_model(place: Place) -> Ensemble:
    """Into memory, with no Spark."""
    with _reading(place):
        if (ours := _own_folder(place.parent if place.name == FILE else place)) is None:
            _refuse_runs(place)
            raise UserError(
                f"{place} holds no tree or forest that treegauge saved. Give the `model` folder that --save-model "
                "wrote. score takes other libraries' models too."
            )
        return saved.load_model(ours)


@contextmanager
def _reading(place: Place) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot read the model at {place}: {first_line(error)} Check the path and access.") from None


def _from_path(place: Place, request: Request, work: Callable[[], Place]) -> Opened:
    with _reading(place):
        if not place.exists():
            _refuse_unsaved(place)
            raise UserError(f"--model: there is nothing at {place}. Give {_KNOWN}.")
        return _from_folder(place, request, work) if place.is_folder() else _from_file(place, request, work)


def _own_folder(folder: Place) -> Place | None:
    return next(filter(saved.is_ours, (folder, folder / "model")), None) if folder.is_folder() else None


def _from_folder(folder: Place, request: Request, work: Callable[[], Place]) -> Opened:
    if (ours := _own_folder(folder)) is not None:
        _refuse_renaming(request)
        return saved.load_model(ours, saved.Spread(request.table.frame.sparkSession, work))
    if (folder / "metadata").is_folder():
        return pipeline.from_object(reading.load_saved(folder), request, folder)
    _refuse_runs(folder)
    raise UserError(f"--model {folder} holds no model. Give {_KNOWN}.")


def _refuse_runs(folder: Place) -> None:
    if folder.is_folder():
        if grown := [run / "model" for run in (folder / "files").children() if saved.is_ours(run / "model")]:
            raise UserError(f"{folder} holds runs. Name one run's model, such as {grown[-1]}.")
        if (folder / "runs").is_folder():
            raise UserError(f"{folder} holds runs, but none of them saved a model. {_SAVE_IT}")
    _refuse_unsaved(folder)


def _refuse_unsaved(place: Place) -> None:
    """For OUT/files/RUN or OUT/files/RUN/model, neither of which need exist."""
    for files in (place, place.parent):
        output = files.parent.parent
        if files.parent.name == "files" and (output / "runs" / f"run={files.name}").is_folder():
            raise UserError(f"The run {files.name!r} in {output} saved no model. {_SAVE_IT}")


def _from_file(file: Place, request: Request, work: Callable[[], Place]) -> Opened:
    with file.open() as stream:
        start = stream.read(64)
    if _PICKLE.match(start) or file.name.endswith(_PICKLE_NAMES):
        raise UserError(
            f"--model {file} looks like a pickle, and opening one runs whatever code it holds. "
            "If you trust it, load it in Python and pass the object as model=."
        )
    if re.match(rb"tree\r?\n", start):
        return lgbm.from_file(file.read_bytes(), request)
    if re.match(rb'\s*\{\s*"format":\s*"treegauge', start):
        return _from_folder(file.parent, request, work)
    if re.match(rb"(?s)\s*\{.*(learner|Config|version)", start):
        return xgb.from_file(file.read_bytes(), request)
    raise UserError(f"--model {file} is not a model that treegauge knows. Give {_KNOWN}; never a pickle.")


def _from_object(source: Any, request: Request, work: Callable[[], Place]) -> Opened:
    packages = {kind.__module__.partition(".")[0] for kind in type(source).__mro__}
    if "treegauge" in packages:
        model = getattr(getattr(source, "model", source), "ensemble", None)
        if model is None:
            raise UserError("That result has no model. Give the result of tree or forest.")
        _refuse_renaming(request)
        return saved.for_tasks(model, work)
    if isinstance(source, type):
        raise UserError(f"{source.__name__} is a class, and not a fitted model. Make one, and call its fit first.")
    if "pyspark" in packages and hasattr(type(source), "hasParam"):
        return pipeline.from_object(source, request)
    if not (hasattr(source, "predict") or hasattr(source, "predict_proba")):
        raise UserError(f"A {type(source).__name__} is not a model. Give a fitted one that has predict, or a path.")
    # A subclass may predict in its own way.
    own = {"xgboost": xgb, "lightgbm": lgbm}.get(type(source).__module__.partition(".")[0], estimator)
    return own.from_object(source, request)


def _refuse_renaming(request: Request) -> None:
    if request.predictors or request.classes:
        raise UserError("A treegauge model names its own predictors and classes. Leave out --predictors and --classes.")

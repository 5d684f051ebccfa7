"""Fitted models as NPZ files: a JSON header and plain arrays, never a pickle."""

import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any, cast

import numpy as np

from models.data import System
from models.ensemble import Ensemble, Normaliser
from models.guided import GuidedModel
from models.identified import Fitted
from models.known import Known
from models.model import Model
from models.networks.network import Network
from models.networks.passes import offset, weight_count
from models.policy import Policy
from models.rewards import LearnedReward, Limits
from tasks import InputError
from tasks.settings import Array

FORMAT = 2
LARGEST_ARCHIVE = 2 * 2**30  # bytes, unpacked
PLAIN = str, int, float, type(None)
# A file holds only these, plain values and arrays. Files name them, so they keep their names.
MODELS = Ensemble, Fitted, Known, LearnedReward, GuidedModel
PARTS = System, Normaliser, Network, Limits, Policy
KINDS: dict[str, Any] = {kind.__name__: kind for kind in (*MODELS, *PARTS)}


def model_bytes(model: Model, **more: Any) -> bytes | None:
    """The file's content, with any `more` arrays; or None for a kind of model that has no file."""
    arrays: dict[str, Any] = {}
    try:
        header = json.dumps({"format": FORMAT, "model": _plain(model, "model", arrays)})
    except TypeError:
        return None
    np.savez(file := io.BytesIO(), planlab_model=header, **arrays, **more)
    return file.getvalue()


def _plain(value: Any, path: str, arrays: dict[str, Array]) -> Any:
    """As JSON. An array goes into `arrays`, under its path from the top."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays[path.lower()] = value
        return {"array": path.lower()}
    if type(value) in KINDS.values() or type(value) is dict:
        parts = value.settings() if isinstance(value, Model) else value
        parts = parts._asdict() if hasattr(parts, "_asdict") else parts
        return {
            type(value).__name__: {k: _plain(v, f"{path}.{k}", arrays) for k, v in parts.items()}
        }
    if type(value) in (tuple, list):
        return [_plain(item, f"{path}.{i}", arrays) for i, item in enumerate(value)]
    if not isinstance(value := value.item() if isinstance(value, np.generic) else value, PLAIN):
        raise TypeError(f"{path} has no form in a file")
    return value


def _restored(plain: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(plain, list):
        return tuple(_restored(item, arrays) for item in plain)
    if not isinstance(plain, dict):
        return plain
    ((kind, parts),) = plain.items()
    if kind == "array":
        return arrays[parts]
    made = dict if kind == "dict" else KINDS[kind]
    return made(**{name: _restored(part, arrays) for name, part in parts.items()})


def save_model(model: Model, path: str | Path) -> None:
    if type(model) is Known or (content := model_bytes(model)) is None:
        raise InputError(f"{model.label} cannot be saved; only what a built-in `fit` gives can")
    Path(path).write_bytes(content)


def read_arrays(path: Path) -> dict[str, Array]:
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(item.file_size for item in archive.infolist()) > LARGEST_ARCHIVE:
                raise InputError(f"{path} unpacks to over the limit of 2 GB; use less of it")
        with np.load(path, allow_pickle=False) as arrays:
            return {name.lower(): np.asarray(arrays[name]) for name in arrays}
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        cause = (
            "holds Python objects" if "pickle" in str(error) else "is cut short or is no NPZ file"
        )
        raise InputError(f"{path} {cause}; save it again, as plain arrays") from None


def load_model(path: str | Path) -> Model:
    arrays = read_arrays(Path(path))
    if "planlab_model" not in arrays:
        raise InputError(
            f"{path} is not a saved model; `planlab fit {path}` makes one from transitions"
        )
    try:
        header = json.loads(str(arrays["planlab_model"]))
        if (version := header.pop("format")) <= FORMAT:
            model: Any = (
                _format_1(header, arrays) if version == 1 else _restored(header["model"], arrays)
            )
            _check(model, model.system)
    except (KeyError, TypeError, ValueError, AttributeError, IndexError, RecursionError):
        raise InputError(f"{path} is damaged; fit the model again") from None
    if version > FORMAT:
        raise InputError(f"{path} is from a newer planlab; upgrade to read it")
    return cast(Model, model)


def _format_1(header: dict[str, Any], arrays: dict[str, Array]) -> Model:
    system = System(*_restored(header.pop("system"), {}))
    if header.pop("kind") == "identified":
        return Fitted(system=system, **header)
    scales = (arrays[name].astype(float) for name in ("input_scale", "target_scale", "levels"))
    normaliser = Normaliser(arrays["features"].astype(np.int64), *scales)
    sizes, weights = tuple(map(int, header.pop("sizes"))), arrays["weights"].astype(np.float32)
    return Ensemble(system=system, normaliser=normaliser, sizes=sizes, weights=weights, **header)


def _check(part: Any, system: System) -> None:
    """Compiled code trusts the types, shapes and indices of a model's arrays."""
    _, nx, nu, *_ = system
    if isinstance(part, Model):
        _expect(part.settings().get("system", system) == system)
    if isinstance(part, Ensemble):
        features, inputs, targets, levels = part.normaliser
        sizes = np.array(part.sizes)
        _check_inputs(features, inputs, sizes, nx + nu)
        _expect(sizes[-1] == 2 * nx and part.linear_units <= min(sizes[1:-1]) and len(part.weights))
        _check_array(part.weights, np.float32, len(part.weights), weight_count(sizes))
        _check_array(targets, float, 2, nx)
        _check_array(levels, float, nx, levels.shape[1])
    elif isinstance(part, Network):
        _check_inputs(part.features, part.input_scale, part.sizes, 2 * nx + nu)
        _check_array(part.weights, np.float32, offset(part.sizes, len(part.sizes) - 1))
        _check_array(part.output_scale, float, 2, part.sizes[-1])
    elif isinstance(part, Model | tuple):
        for inner in part.settings().values() if isinstance(part, Model) else part:
            _check(inner, system)


def _check_inputs(features: Array, scale: Array, sizes: Array, coordinates: int) -> None:
    _check_array(sizes, np.int64, max(len(sizes), 2))
    _check_array(features, np.int64, sizes[0], 2)
    _check_array(scale, float, 2, sizes[0])
    _expect(sizes.min() > 0 and 0 <= features[:, 0].min() <= features[:, 0].max() < coordinates)


def _check_array(array: Array, dtype: type, *shape: int) -> None:
    _expect(array.dtype == dtype and array.shape == shape)


def _expect(holds: Any) -> None:
    if not holds:
        raise ValueError

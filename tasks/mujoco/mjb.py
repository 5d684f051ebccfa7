"""`Mjb`: a compiled MuJoCo model, which travels with its task so that no worker needs the files."""

import hashlib
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import mujoco

from tasks.errors import InputError


def has_hidden_state(model: Any) -> bool:
    """Whether it keeps more than the time, positions, velocities and activations."""
    size = mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_FULLPHYSICS)
    return bool(size != 1 + model.nq + model.nv + model.na)


@dataclass(repr=False, unsafe_hash=True)
class Mjb:
    """Equal for equal models. The model is shared, so change only a copy of it."""

    digest: str

    def __init__(self, model: Any, xml: str = "") -> None:
        self.model, self.xml = model, xml
        self.digest = hashlib.sha256(pickle.dumps(model)).hexdigest()[:16]

    @classmethod
    def compile(cls, xml: str, folder: Path) -> Self:
        """From the XML itself, or from a path that starts at this folder."""
        path = None if xml.lstrip().startswith("<") else folder / xml
        if path and not path.is_file():
            raise InputError(f"there is no file {path}; set `xml` to a path or to the XML itself")
        name, kind = path or "the XML", mujoco.MjModel
        try:
            model = kind.from_xml_path(str(path)) if path else kind.from_xml_string(xml)
            model.names.decode()
        except UnicodeDecodeError:
            raise InputError(f"{name} has a name that is not UTF-8; save it as UTF-8") from None
        except ValueError as error:
            reason = " ".join(str(error).split())
            raise InputError(f"MuJoCo cannot load {name}: {reason}") from None
        if not model.nu:
            raise InputError(f"{name} has no actuators, so there is nothing to plan; add a <motor>")
        if has_hidden_state(model):
            raise InputError(
                f"{name} keeps state beyond qpos, qvel and act; remove its delays and plugins"
            )
        return cls(model, xml)

    def __repr__(self) -> str:
        return f"<compiled {self.digest[:6]}>"

"""What a results folder keeps of each learning run: its transitions, and its latest model."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from compare.storage import store
from compare.storage.files import slug, write_whole
from models import Dataset, Model, System, load_model
from models.saved import read_arrays
from tasks import InputError
from tasks.digest import digest


class RunFiles:
    """They are written before a trial's row, so they may be one trial ahead of the rows."""

    def __init__(self, out: str | Path, labels: dict[str, Any], seed: int) -> None:
        name = f"{slug(labels['task'], labels['model'])}-{digest(store.key(labels))[:6]}"
        self.folder = Path(out, "learned", f"{name}-seed-{seed}")
        self.model, self.transitions = self.folder / "model.npz", self.folder / "transitions.npz"

    def write(self, data: Dataset, model_file: bytes | None) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        write_whole(self.transitions, data.npz())
        if model_file:
            write_whole(self.model, model_file)

    def read_transitions(self, system: System, rows: int) -> Dataset:
        with suppress(InputError, KeyError):
            arrays = read_arrays(self.transitions)
            x, u, x_next, t = (arrays[name] for name in ("x", "u", "next_x", "t"))
            data = Dataset(system, x, u, x_next, t, arrays.get("reward"), arrays.get("done"))
            if len(data) >= rows:
                return data[:rows]
        raise store.Stale(
            f"{self.transitions} is missing or damaged, so that run cannot go on; restore it, or "
            "choose another --out"
        )

    def read_model(self, next_trial: int) -> tuple[Model | None, int]:
        """And the trial that it was fitted for. Without one, the transitions give it again."""
        with suppress(InputError, KeyError):
            if (trial := int(read_arrays(self.model)["fitted_for"])) <= next_trial:
                return load_model(self.model), trial
        return None, 0

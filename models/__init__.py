"""What a planner believes."""

from models.dynamics import Dynamics
from models.known import Known
from models.model import Model

MODELS: dict[str, type[Model]] = {model.name(): model for model in (Known,)}

__all__ = ["MODELS", "Dynamics", "Known", "Model"]

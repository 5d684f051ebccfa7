"""What a planner believes."""

from models.data import Dataset, System
from models.dynamics import Dynamics
from models.ensemble import Ensemble
from models.guided import Guided
from models.identified import Identified
from models.known import Known
from models.learned_task import LearnedTask
from models.learner import Learner
from models.model import Model
from models.pets import DE, PE, D, P
from models.ridge import Ridge
from models.saved import load_model, save_model

MODELS: dict[str, type[Model]] = {
    model.name(): model for model in (Known, D, P, DE, PE, Ridge, Identified, Guided)
}

__all__ = [
    "DE",
    "MODELS",
    "PE",
    "D",
    "Dataset",
    "Dynamics",
    "Ensemble",
    "Guided",
    "Identified",
    "Known",
    "LearnedTask",
    "Learner",
    "Model",
    "P",
    "Ridge",
    "System",
    "load_model",
    "save_model",
]

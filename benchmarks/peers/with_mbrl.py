"""mbrl-lib's PETS on the cart-pole, in float32."""

from types import SimpleNamespace
from typing import Any

import equations
import numpy as np
import torch
from mbrl.models import GaussianMLP, ModelEnv, ModelTrainer, OneDTransitionRewardModel
from mbrl.planning import CEMOptimizer
from mbrl.types import TransitionBatch
from mbrl.util.replay_buffer import BootstrapIterator
from serve import Work


def features(x: Any) -> Any:
    x = torch.as_tensor(x)
    return torch.cat([x[..., :1], x[..., 1:2].sin(), x[..., 1:2].cos(), x[..., 2:]], dim=-1)


def ensemble(members: int, layers: int, width: int, input_scale: Any) -> Any:
    network = GaussianMLP(
        6, 4, "cpu", layers, members, width, propagation_method="fixed_model",
        learn_logvar_bounds=True, activation_fn_cfg={"_target_": "torch.nn.SiLU"},
    )  # fmt: skip
    model = OneDTransitionRewardModel(
        network, normalize=True, learned_rewards=False, obs_process_fn=features
    )
    model.input_normalizer.mean, model.input_normalizer.std = torch.tensor(input_scale).float()
    return model


def simulator(layers: list[Any], bounds: Any, input_scale: Any) -> Any:
    """On the given networks. A layer is [members, inputs + 1, outputs], with the bias last."""
    model = ensemble(len(layers[0]), len(layers) - 1, layers[0].shape[2], input_scale)
    network = model.model
    linear = [hidden[0] for hidden in network.hidden_layers] + [network.mean_and_logvar]
    for layer, numbers in zip(linear, layers, strict=True):
        layer.weight.data, layer.bias.data = (
            torch.tensor(part).float().contiguous() for part in (numbers[:, :-1], numbers[:, -1:])
        )
    network.min_logvar.data, network.max_logvar.data = torch.tensor(bounds[:, None]).float()
    return ModelEnv(
        SimpleNamespace(observation_space=None, action_space=None),
        model,
        lambda u, x: torch.zeros(len(x), 1, dtype=torch.bool),
        lambda u, x: equations.cartpole_reward(torch, x[:, :1], x[:, 1:2], u),
    )


def score(networks: Any, x: Any, candidates: Any, particles: int) -> Work:
    world, actions = simulator(*networks), torch.tensor(candidates).float()
    return lambda seed: world.evaluate_action_sequences(actions, x, particles).numpy()


def plan(
    networks: Any, x: Any, horizon: int, samples: int, iterations: int, particles: int, threads: int
) -> Work:
    world = simulator(*networks)
    limits = [[-3.0]] * horizon, [[3.0]] * horizon
    cem = CEMOptimizer(iterations, 0.1, samples, *limits, 0.1, "cpu", True, clipped_normal=True)
    cem._init_population_params = lambda mean: (mean, torch.full_like(mean, 1.5))  # as ours

    @torch.inference_mode()
    def decide(seed: int) -> Any:
        torch.set_num_threads(threads)
        return cem.optimize(
            lambda actions: world.evaluate_action_sequences(actions, x, particles),
            torch.zeros(horizon, 1),
        ).numpy()

    return decide


def train(
    data: tuple[Any, Any, Any],  # x, u and the standardised change
    unseen: tuple[Any, Any],
    input_scale: Any,
    sizes: tuple[int, int, int],
    batch: int,
    epochs: int,
    rate: float,
    threads: int,
) -> Work:
    """Gives the members' mean prediction on unseen rows. Adam is fused, and nothing is held out."""
    x, u, change = (part.astype(np.float32) for part in data)
    never = np.zeros(len(x), bool)
    rows = TransitionBatch(x, u, change, np.zeros(len(x), np.float32), never, never)

    def fit(seed: int) -> Any:
        torch.set_num_threads(threads)
        torch.manual_seed(seed)
        model = ensemble(*sizes, input_scale)
        model.target_is_delta = False
        trainer = ModelTrainer(model)
        trainer.optimizer = torch.optim.AdamW(model.parameters(), rate, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(trainer.optimizer, epochs)
        batches = BootstrapIterator(rows, batch, sizes[0], True, permute_indices=False)
        trainer.train(
            batches, num_epochs=epochs, evaluate=False, callback=lambda *_: schedule.step()
        )
        with torch.no_grad():
            means, _ = model(model._get_model_input(*unseen), use_propagation=False)
        return means.mean(dim=0).numpy()

    return fit

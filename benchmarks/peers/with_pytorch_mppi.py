"""pytorch-mppi, in float32 and without gradients."""

from typing import Any

import equations
import torch
from pytorch_mppi import MPPI
from serve import Work


def mppi(
    task: str,
    x: Any,
    horizon: int,
    samples: int,
    iterations: int,
    sigma: float,
    temperature: float,
    threads: int,
) -> Work:
    limit, step = equations.LIMITS[task], getattr(equations, task)
    start, rewards = torch.tensor(x, dtype=torch.float32), []

    def dynamics(states: Any, u: Any) -> Any:
        state, reward = step(torch, states.unbind(1), u[:, 0])
        rewards.append(reward)
        return torch.stack(state, dim=1)

    controller = MPPI(
        dynamics, lambda states, u: -rewards.pop(), len(x), torch.tensor((sigma * limit) ** 2),
        num_samples=samples, horizon=horizon, lambda_=temperature, u_max=torch.tensor(limit),
    )  # fmt: skip

    @torch.inference_mode()
    def decide(seed: int) -> Any:
        torch.set_num_threads(threads)
        torch.manual_seed(seed)
        controller.U = torch.zeros(horizon, 1)
        for _ in range(iterations):
            controller.command(start, shift_nominal_trajectory=False)
        return controller.U.numpy()

    return decide

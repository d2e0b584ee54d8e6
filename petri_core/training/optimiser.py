"""Fused Adam or AdamW, with its rates and its state in tensors that never move."""

import torch
from torch import Tensor

from petri_core.models.network import Trainable
from petri_core.training.plan import Regime


class Optimiser:
    """A CUDA graph replays addresses, so rates and checkpoints are copied in, never assigned."""

    def __init__(self, network: Trainable, plan: Regime, device: torch.device) -> None:
        self.rates = torch.zeros(len(network.rate_groups), device=device)
        groups = [
            {"params": list(group.parameters), "lr": rate}
            for group, rate in zip(network.rate_groups, self.rates, strict=True)
        ]
        kind = torch.optim.Adam if plan.coupled_decay else torch.optim.AdamW
        self._adam = kind(
            groups, weight_decay=plan.weight_decay, fused=True, capturable=device.type == "cuda"
        )
        self.state: dict[str, Tensor] = {}
        # Adam would make its state in the first step, which a graph would then replay.
        for name, parameter in network.named_parameters():
            if parameter.requires_grad:
                state = self._adam.state[parameter]
                state["step"] = torch.zeros((), device=device)
                state["exp_avg"] = torch.zeros_like(parameter)
                state["exp_avg_sq"] = torch.zeros_like(parameter)
                self.state |= {f"{name}.{key}": value for key, value in state.items()}

    def step(self) -> None:
        self._adam.step()

"""Fused AdamW, with its rates and its state in tensors that never move."""

import torch
from torch import Tensor

from petri_core.models.network import Network


class Optimiser:
    """A CUDA graph replays addresses, so rates and checkpoints are copied in, never assigned."""

    def __init__(self, network: Network, weight_decay: float, device: torch.device) -> None:
        self._rates = torch.zeros(len(network.rate_groups), device=device)
        groups = [
            {"params": list(group.parameters), "lr": rate}
            for group, rate in zip(network.rate_groups, self._rates, strict=True)
        ]
        self._adamw = torch.optim.AdamW(
            groups, weight_decay=weight_decay, fused=True, capturable=device.type == "cuda"
        )
        self.state: dict[str, Tensor] = {}
        # AdamW would make its state in the first step, which a graph would then replay.
        for name, parameter in network.named_parameters():
            if parameter.requires_grad:
                state = self._adamw.state[parameter]
                state["step"] = torch.zeros((), device=device)
                state["exp_avg"] = torch.zeros_like(parameter)
                state["exp_avg_sq"] = torch.zeros_like(parameter)
                self.state |= {f"{name}.{key}": value for key, value in state.items()}

    def step(self, rates: Tensor) -> None:
        """`rates` holds one learning rate for each of the network's groups."""
        self._rates.copy_(rates)
        self._adamw.step()

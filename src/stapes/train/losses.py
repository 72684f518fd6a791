"""The losses over the vocabulary.

They give their own gradients. Autograd would make and keep several arrays of (tokens, n_vocab), which
would cost a small model more than all of its decoder.
"""

from typing import Any

import torch

_ROWS_ON_A_CPU = 4  # their floats fit the second-level cache


class _Computed(torch.autograd.Function):
    """Joins a loss to the logits that it came from, by its known gradient."""

    @staticmethod
    def forward(context: Any, logits: torch.Tensor, loss: torch.Tensor, slope: torch.Tensor) -> torch.Tensor:
        context.slope = slope
        return loss.clone()

    @staticmethod
    def backward(context: Any, scale: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return context.slope.mul_(scale), None, None


def span_loss(logits: torch.Tensor, spans: torch.Tensor) -> torch.Tensor:
    """The sum over rows of -log P(the token lies in the row's span). Spans of one give the cross-entropy.

    `logits` is (rows, n_vocab) and is overwritten. `spans` is (rows, 2), the begin and end of each.
    """
    values = logits.detach()
    columns = spans[:, :1] + torch.arange(int((spans[:, 1] - spans[:, 0]).max()), device=spans.device)
    inside, columns = columns < spans[:, 1:], columns.clamp(max=values.shape[1] - 1)
    wanted = values.gather(1, columns).float().masked_fill(~inside, -torch.inf)
    log_sums = []
    for part in _in_parts(values):
        peaks = part.amax(dim=1, keepdim=True).float()
        odds = (part - peaks).exp_()
        sums = odds.sum(dim=1, keepdim=True)
        log_sums.append(peaks + sums.log())
        part.copy_(odds.mul_(1 / sums))
    loss = torch.cat(log_sums).sum() - wanted.logsumexp(dim=1).sum()
    return _attach(logits, loss, values.scatter_add_(1, columns, -wanted.softmax(dim=1).to(values.dtype)))


def divergence(logits: torch.Tensor, teacher: torch.Tensor) -> torch.Tensor:
    """The sum over rows of KL(teacher || ours). Both are (rows, n_vocab), and `logits` is overwritten."""
    values, losses = logits.detach(), []
    for ours, theirs in zip(_in_parts(values), _in_parts(teacher), strict=True):
        log_ours, log_theirs = ours.float().log_softmax(dim=1), theirs.float().log_softmax(dim=1)
        wanted = log_theirs.exp()
        losses.append(torch.dot(wanted.ravel(), log_theirs.sub_(log_ours).ravel()))
        ours.copy_(log_ours.exp_().sub_(wanted))
    return _attach(logits, torch.stack(losses).sum(), values)


def _in_parts(values: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return torch.split(values, _ROWS_ON_A_CPU if values.is_cpu else len(values))


def _attach(logits: torch.Tensor, loss: torch.Tensor, slope: torch.Tensor) -> torch.Tensor:
    joined: torch.Tensor = _Computed.apply(logits, loss, slope)  # type: ignore[no-untyped-call]
    return joined

"""The losses over the vocabulary.

They give their own gradients. Autograd would make and keep several arrays of (tokens, n_vocab), which
would cost a small model more than all of its decoder.
"""

from typing import Any

import torch

_ROWS_ON_A_CPU = 4  # their floats fit the second-level cache


class _KnownGradient(torch.autograd.Function):
    """Joins a loss to the logits that it came from, by its known gradient."""

    @staticmethod
    def forward(
        context: Any, logits: torch.Tensor, loss: torch.Tensor, gradient: torch.Tensor
    ) -> torch.Tensor:
        context.gradient = gradient
        return loss.clone()

    @staticmethod
    def backward(context: Any, scale: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return context.gradient.mul_(scale), None, None


def span_loss(logits: torch.Tensor, spans: torch.Tensor) -> torch.Tensor:
    """Return the sum over rows of -log P(the token is in the row's span). Spans of one give cross-entropy.

    `logits` is (rows, n_vocab) and is overwritten. `spans` is (rows, 2), the begin and end of each.
    """
    values = logits.detach()
    columns = spans[:, :1] + torch.arange(int((spans[:, 1] - spans[:, 0]).max()), device=spans.device)
    inside, columns = columns < spans[:, 1:], columns.clamp(max=values.shape[1] - 1)
    wanted = values.gather(1, columns).float().masked_fill(~inside, -torch.inf)
    log_sums = []
    for part in _in_parts(values):
        peaks = part.amax(dim=1, keepdim=True).float()
        probs = (part - peaks).exp_()
        sums = probs.sum(dim=1, keepdim=True)
        log_sums.append(peaks + sums.log())
        part.copy_(probs.mul_(1 / sums))
    loss = torch.cat(log_sums).sum() - wanted.logsumexp(dim=1).sum()
    return _attach(logits, loss, values.scatter_add_(1, columns, -wanted.softmax(dim=1).to(values.dtype)))


def kl_divergence(logits: torch.Tensor, teacher: torch.Tensor) -> torch.Tensor:
    """Return the sum over rows of KL(teacher || student).

    Both are (rows, n_vocab), and the student's `logits` are overwritten.
    """
    values, losses = logits.detach(), []
    for student_part, teacher_part in zip(_in_parts(values), _in_parts(teacher), strict=True):
        log_student, log_teacher = (
            student_part.float().log_softmax(dim=1),
            teacher_part.float().log_softmax(dim=1),
        )
        wanted = log_teacher.exp()
        losses.append(torch.dot(wanted.ravel(), log_teacher.sub_(log_student).ravel()))
        student_part.copy_(log_student.exp_().sub_(wanted))
    return _attach(logits, torch.stack(losses).sum(), values)


def _in_parts(values: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return torch.split(values, _ROWS_ON_A_CPU if values.is_cpu else len(values))


def _attach(logits: torch.Tensor, loss: torch.Tensor, gradient: torch.Tensor) -> torch.Tensor:
    joined: torch.Tensor = _KnownGradient.apply(logits, loss, gradient)  # type: ignore[no-untyped-call]
    return joined

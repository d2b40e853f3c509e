"""Symmetric and triangular matrices in little over half the memory, and half the arithmetic, of square ones."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

STRIPS = 16
LEAST_ROWS = 64  # of a strip: products with thinner ones are slow


class Triangle(nn.Module):
    """The lower triangle of a matrix, or of one for each class, as strips of rows that end just past the diagonal."""

    def __init__(self, size: int, dtype: torch.dtype, classes: int | None = None) -> None:
        super().__init__()
        self.size = size
        leading = () if classes is None else (classes,)
        for number, rows in enumerate(strip_rows(size)):
            self.register_buffer(
                f"strip{number}", torch.zeros(*leading, rows.stop - rows.start, rows.stop, dtype=dtype)
            )

    def strips(self) -> Iterator[tuple[slice, Tensor]]:
        """Each strip's rows, and its values."""
        return zip(strip_rows(self.size), self.buffers(), strict=True)

    def names(self, prefix: str) -> tuple[str, ...]:
        return tuple(name for name, _ in self.named_buffers(prefix))

    def add_products(self, vectors: Tensor) -> None:
        """Add vvᵀ for each row v."""
        for rows, strip in self.strips():
            strip.addmm_(vectors[:, rows].T, vectors[:, : rows.stop])

    def trace(self) -> float:
        return sum(float(strip[:, rows].trace()) for rows, strip in self.strips())

    def square(self, *label: int) -> Tensor:
        """A copy of which only the lower triangle is to be read."""
        matrix = next(self.buffers()).new_zeros(self.size, self.size)
        for rows, strip in self.strips():
            matrix[rows, : rows.stop] = strip[label]
        return matrix

    def store(self, matrix: Tensor, label: int) -> None:
        for rows, strip in self.strips():
            strip[label] = matrix[rows, : rows.stop]

    def cholesky(self, ridge: float) -> "Triangle | None":
        """L, where LLᵀ is this symmetric matrix plus `ridge` times I. None if rounding leaves that indefinite."""
        first = next(self.buffers())
        with first.device:
            factor = Triangle(self.size, first.dtype)
        for (rows, source), (_, strip) in zip(self.strips(), factor.strips(), strict=True):
            strip.copy_(source)
            left, corner = strip[:, : rows.start], strip[:, rows]
            factor.solve_(left)
            corner.addmm_(left, left.T, alpha=-1).diagonal().add_(ridge)
            lower, failed = torch.linalg.cholesky_ex(corner)
            if failed:
                return None
            corner.copy_(lower)
        return factor

    def solve_(self, vectors: Tensor) -> Tensor:
        """Replace each row v by L⁻¹v, where L is this triangular matrix, or as much of its top as v is long."""
        for rows, strip in self.strips():
            if rows.start < vectors.shape[1]:
                part = vectors[:, rows].addmm_(vectors[:, : rows.start], strip[:, : rows.start].T, alpha=-1)
                part.copy_(torch.linalg.solve_triangular(strip[:, rows].T, part, upper=True, left=False))
        return vectors

    def solve_transposed_(self, vectors: Tensor) -> Tensor:
        """Replace each row v by L⁻ᵀv."""
        for rows, strip in reversed(list(self.strips())):
            part = vectors[:, rows]
            part.copy_(torch.linalg.solve_triangular(strip[:, rows], part, upper=False, left=False))
            vectors[:, : rows.start].addmm_(part, strip[:, : rows.start], alpha=-1)
        return vectors


def strip_rows(size: int) -> list[slice]:
    height = max(LEAST_ROWS, -(-size // STRIPS))
    return [slice(start, min(start + height, size)) for start in range(0, size, height)]


def entries(size: int) -> int:
    """How many numbers a `Triangle` holds for one matrix."""
    return sum((rows.stop - rows.start) * rows.stop for rows in strip_rows(size))

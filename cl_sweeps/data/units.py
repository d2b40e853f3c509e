"""Tensors that remember whether they hold pixels from 0 to 1 or normalised images.

A strategy gets both kinds, and a network that is given the wrong one trains without complaint. So the kind follows
the images through whatever a strategy does to them.
"""

from typing import Any

from torch import Tensor


class Marked(Tensor):
    """The result of an operation keeps the mark if it is still images, and no images of the other kind went into it."""

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        mixed = Raw in types and Normalised in types

        def settled(value: Any) -> Any:
            if not isinstance(value, Marked):
                return value
            return unmarked(value) if mixed or value.ndim < 3 or not value.is_floating_point() else value

        result = super().__torch_function__(func, (cls,), args, kwargs)
        return type(result)(map(settled, result)) if type(result) in (list, tuple) else settled(result)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Checkpoints hold plain tensors."""
        return unmarked(self).__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self.detach().clone()


class Raw(Marked):
    """Images with values from 0 to 1."""


class Normalised(Marked):
    """Images as a network takes them."""


def unmarked(images: Tensor) -> Tensor:
    return images.as_subclass(Tensor) if isinstance(images, Marked) else images


def within_unit_range(images: Tensor) -> bool:
    """Whether the values could be pixels from 0 to 1, allowing for added noise. It waits for the device."""
    return bool(((unmarked(images) - 0.5).abs() > 0.75).float().mean() <= 0.1)

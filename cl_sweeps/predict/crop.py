"""An encoder's resize and crop as tensor operations, which can be exported with a free height and width.

It follows `encoders.preprocess.cropped`, and so Pillow: rows are filtered first and then columns, and each result is
rounded to bytes. Pillow's weights have fewer digits, so a rare value differs by a level.
"""

import torch
from torch import Tensor, nn

from cl_sweeps.data.readers.decode import LUMA
from cl_sweeps.encoders.card import Card


def triangle(distance: Tensor) -> Tensor:
    return (1 - distance).clamp(min=0)


def cubic(distance: Tensor) -> Tensor:
    """Keys' kernel with a = -0.5. Torch's own bicubic resize has -0.75."""
    near = (1.5 * distance - 2.5) * distance * distance + 1
    far = ((-0.5 * distance + 2.5) * distance - 4) * distance + 2
    return torch.where(distance < 1, near, far * (distance < 2))


FILTERS = {"bilinear": triangle, "bicubic": cubic}  # all that timm's checkpoints name


def whole_levels(values: Tensor) -> Tensor:
    """Rounded to 0, 1, ... 255. Gradients pass as if nothing were rounded."""
    rounded = (values + 0.5).floor().clamp(0, 255)
    return rounded + (values - values.detach()) if values.requires_grad else rounded


class Crop(nn.Module):
    def __init__(self, card: Card) -> None:
        super().__init__()
        self.card = card

    def forward(self, images: Tensor) -> Tensor:
        """From (N, 1 or 3, height, width) to (N, channels, size, size). Both are floats from 0 to 255."""
        card = self.card
        if images.shape[1] > card.channels:
            images = whole_levels((images * images.new_tensor(LUMA.tolist()).view(3, 1, 1)).sum(dim=1, keepdim=True))
        rows, columns = (torch.arange(side, device=images.device) for side in images.shape[2:])
        shorter = torch.minimum(rows[-1], columns[-1]) + 1  # sizes are tensors, so that an export fixes none of them
        images = whole_levels(images @ self.weights(columns, shorter).T)
        images = whole_levels(self.weights(rows, shorter) @ images)
        return images.expand(-1, card.channels, -1, -1)

    def weights(self, pixels: Tensor, shorter: Tensor) -> Tensor:
        """(size, side): the share of each pixel along one side in each pixel of the crop."""
        card, side = self.card, pixels[-1] + 1
        scaled = card.resize * side // (side if card.squash else shorter)
        kept = ((scaled - card.size) / 2).round().long() + torch.arange(card.size, device=pixels.device)
        # Between the pixels' centres, in whole numbers. The filter is as wide as the larger of the two kinds of pixel.
        gaps = (2 * pixels + 1) * scaled - (2 * kept[:, None] + 1) * side
        weights = FILTERS[card.interpolation](gaps.float().abs() / (2 * torch.maximum(side, scaled)))
        return weights / weights.sum(dim=1, keepdim=True)

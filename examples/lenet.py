"""A backbone of your own: any module that maps images to features. The classifier head is added for you."""

from torch import Tensor, nn
from torch.nn import functional as F


class LeNet(nn.Module):
    def __init__(self, shape: tuple[int, int, int], features: int) -> None:
        """`shape` is filled in with the images' height, width and channels."""
        super().__init__()
        height, width, channels = shape
        self.conv1 = nn.Conv2d(channels, 6, 5, padding=2)
        self.conv2 = nn.Conv2d(6, 16, 5, padding=2)
        self.linear = nn.Linear(16 * (height // 4) * (width // 4), features)

    def forward(self, images: Tensor) -> Tensor:
        hidden = F.max_pool2d(F.relu(self.conv1(images)), 2)
        hidden = F.max_pool2d(F.relu(self.conv2(hidden)), 2)
        return F.relu(self.linear(hidden.view(hidden.size(0), -1)))

"""Any module that maps images to features, as a network. It stays in one piece unless IDER asks for two."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, fx, nn

from cl_sweeps.backbones.network import Network, modes_kept
from cl_sweeps.errors import SettingError

WEIGHT_LAYERS = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.Linear)


class WholeNetwork(Network):
    channels_last = False  # ordinary code calls `view` on its activations, which that layout breaks

    def __init__(
        self, body: nn.Module, *, shape: tuple[int, ...], classes: int, title: str, uncuttable: str = ""
    ) -> None:
        """`title` names the backbone in errors. `uncuttable` is the reason, if it is known to have no two halves."""
        features, input_pixels = measure(body, example(shape), title)
        super().__init__(
            nn.Sequential(Contiguous(), body), nn.Flatten(), channels=0, features=features, classes=classes
        )
        self.input_pixels = input_pixels
        self.capturable = getattr(body, "capturable", False)
        self.shape = shape
        self.title = title
        self.uncuttable = uncuttable

    def add_feedback(self, null_input: float) -> None:
        if self.feedback is None:
            self.cut()
        super().add_feedback(null_input)

    def cut(self) -> None:
        body, images = self.first.get_submodule("1"), example(self.shape)
        reasons = [self.uncuttable] if self.uncuttable else []
        for place in [] if self.uncuttable else places_to_cut(body, images):
            try:
                first, second, hidden = checked_halves(body, place, images)
            except Exception as error:  # tracing runs the user's code on stand-ins for tensors
                reasons.append(" ".join(str(error).split()))
                continue
            self.first, self.second = nn.Sequential(Contiguous(), first), nn.Sequential(second, nn.Flatten())
            self.channel_axis = 2 if hidden.ndim == 3 else 1
            self.channels = hidden.shape[self.channel_axis]
            return
        reason = reasons[0] if reasons else "it needs two convolutional or linear layers"
        raise SettingError(
            f"IDER feeds its prediction back between two halves of the backbone, and {self.title} cannot be cut in two "
            f"({reason}). Choose another method or backbone, or write the backbone as nn.Sequential(first, second)."
        )


class Contiguous(nn.Module):
    """A copy, so that the backbone may also change its input in place."""

    def forward(self, images: Tensor) -> Tensor:
        return images.clone(memory_format=torch.contiguous_format)


def example(shape: tuple[int, ...]) -> Tensor:
    """Two images, made without moving the generator that initialises the layers."""
    return torch.randn(2, shape[2], *shape[:2], generator=torch.Generator().manual_seed(0))


@contextmanager
def rehearsing(body: nn.Module, after_call: Callable[..., None] | None = None) -> Iterator[None]:
    """Passes made inside change nothing. `after_call` is a forward hook for every layer."""
    with ExitStack() as stack, modes_kept(body), torch.no_grad():
        body.eval()
        if after_call is not None:
            for layer in body.modules():
                stack.enter_context(layer.register_forward_hook(after_call))
        yield


def measure(body: nn.Module, images: Tensor, title: str) -> tuple[int, int]:
    """The number of features, and the most pixels that a convolution reads: the module may enlarge its input."""
    areas = [0]

    def note(layer: nn.Module, inputs: tuple[Tensor, ...], output: Any) -> None:
        if isinstance(layer, nn.Conv2d) and inputs:
            areas.append(inputs[0].shape[-2] * inputs[0].shape[-1])

    try:
        with rehearsing(body, note):
            features = body(images.clone())
    except (AssertionError, IndexError, RuntimeError, TypeError, ValueError) as error:
        raise SettingError(
            f"{title} cannot take a batch of shape {tuple(images.shape)} ({' '.join(str(error).split())}). "
            "Give it an argument named shape, and it is told the images' (height, width, channels)."
        ) from None
    if not isinstance(features, Tensor) or features.ndim < 2 or features.shape[:2].numel() != features.numel():
        found = f"shape {tuple(features.shape)}" if isinstance(features, Tensor) else f"a {type(features).__name__}"
        raise SettingError(f"{title} must return one tensor of shape (images, features), not {found}. Pool or flatten.")
    return features.shape[1], max(areas)


def places_to_cut(body: nn.Module, images: Tensor) -> list[str]:
    """The submodules that a convolutional or linear layer follows, those nearest the middle such layer first."""
    if named := getattr(body, "cut_after", None):
        return [named]
    calls: list[nn.Module] = []
    with rehearsing(body, lambda layer, *_: calls.append(layer)):
        body(images.clone())
    names, counts = {layer: name for name, layer in body.named_modules()}, Counter(calls)
    total = sum(isinstance(layer, WEIGHT_LAYERS) for layer in calls)
    places: list[tuple[int, int, str]] = []
    passed, just_ended = 0, list[nn.Module]()
    for layer in calls:  # a container comes after its layers
        if isinstance(layer, WEIGHT_LAYERS):
            usable = [names[ended] for ended in just_ended if passed and counts[ended] == 1]
            places += [(abs(2 * passed - total), name.count("."), name) for name in usable]
            passed += 1
        if next(layer.children(), None) is None:
            just_ended = []
        just_ended.append(layer)
    return [name for _, _, name in sorted(places)]


def checked_halves(body: nn.Module, place: str, images: Tensor) -> tuple[nn.Module, nn.Module, Tensor]:
    """The two halves, and what passes between them. ValueError unless they compute what the whole does."""
    if place not in dict(body.named_modules()):
        raise ValueError(f"it has no submodule {place!r}")
    halves = split(body, place)
    with rehearsing(body):
        if [half.code for half in split(body, place)] != [half.code for half in halves]:
            raise ValueError("its forward reads self.training: use layers such as nn.Dropout instead")
        hidden = halves[0](images.clone())
        if not isinstance(hidden, Tensor):
            raise ValueError(f"{place} has several outputs")
        if not torch.allclose(halves[1](hidden), body(images.clone()), atol=1e-5):
            raise ValueError("its forward cannot be traced faithfully")
    return *halves, hidden


def split(
    model: nn.Module, cut: str, untraced: tuple[Callable[..., Any], ...] = ()
) -> tuple[fx.GraphModule, fx.GraphModule]:
    """What the model computes up to the output of its submodule `cut`, and what it computes from there on."""

    class Tracer(fx.Tracer):
        def is_leaf_module(self, module: nn.Module, name: str) -> bool:
            return not cut.startswith(f"{name}.")

    # The wrapper lets `forward` take its default for every argument but the images.
    whole, cut = nn.Sequential(model), f"0.{cut}"
    nodes = list(Tracer(autowrap_functions=untraced).trace(whole).nodes)
    middle = [node for node in nodes if node.op == "call_module" and node.target == cut][-1]
    return between(whole, nodes, nodes[0], middle), between(whole, nodes, middle, nodes[-1].args[0])


def between(model: nn.Module, nodes: list[fx.Node], start: fx.Node, end: Any) -> fx.GraphModule:
    needed = {end}
    for node in reversed(nodes):
        if node in needed and node is not start:
            if node.op == "placeholder":
                raise ValueError("its later layers need more than the earlier ones' output")
            needed.update(node.all_input_nodes)
    graph = fx.Graph()
    # Several passes share the input, and timm's activations work in place.
    copies = {start: graph.call_method("clone", (graph.placeholder("hidden"),))}
    for node in nodes:
        if node in needed and node is not start:
            copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(copies[end])
    return fx.GraphModule(model, graph)

"""The synthetic weights, images and logits that the authors' code was run on, and the summary kept of a gradient.

Each array comes from a `RandomState` seeded by its name. NumPy has frozen that generator's stream, so the inputs are
the same everywhere. Any change here invalidates `authors_values.json`.

Where a ReLU's input lies within float32 rounding of zero, the gradient depends on the processor. So the images are
small, and SEED was chosen to keep every such input of the authors' steps more than 2e-5 from zero.
"""

import zlib
from collections import defaultdict

import numpy as np

SEED = 89
SIDE = 16
CLASSES = 10
TASKS = 5
PROJECTIONS = 3


def random(name):
    return np.random.RandomState([SEED, zlib.crc32(name.encode())])


def weights(network, name, shape):
    """One parameter or running statistic of a network, by its name in torchvision's ResNet."""
    generator = random(f"{network}/{name}")
    if len(shape) > 1:
        values = generator.normal(0, np.prod(shape[1:]) ** -0.5, shape)
    elif name.endswith(("weight", "running_var")):
        values = generator.uniform(0.5, 1.5, shape)
    else:
        values = generator.normal(0, 0.2, shape)
    return values.astype(np.float32)


def data_set():
    """Three (H, W, C) uint8 images of each class, and their labels. Brightness varies, so their features do too."""
    generator = random("data set")
    labels = np.arange(3 * CLASSES) % CLASSES
    brightness = generator.uniform(0, 1, (len(labels), 1, 1, 3))
    pixels = brightness * generator.uniform(0, 255, (len(labels), SIDE, SIDE, 3))
    return pixels.astype(np.uint8), labels


def batch(name, labels):
    """Normalised (B, C, H, W) images, and their labels."""
    images = random(name).normal(size=(len(labels), 3, SIDE, SIDE))
    return images.astype(np.float32), np.array(labels, dtype=np.int64)


def icf_batch():
    """A batch of task 3, in which some rows are replayed."""
    return batch("icf", [4, 5, 0, 4, 3, 5, 5, 1])


def ider_batches():
    """The current batch of task 2, and the two draws from the memory."""
    return {
        "stream": batch("stream", [2, 3, 3, 2, 3, 2]),
        "replay": batch("replay", [0, 1, 1, 2, 0]),
        "distill": batch("distill", [1, 0, 3, 0, 1]),
    }


def evaluation(task):
    """Test logits and labels after a task, counted from 0. The tasks' test sets differ in size."""
    generator = random(f"evaluation {task}")
    classes = np.arange(2 * (task + 1))
    labels = np.repeat(classes, 20 + 3 * classes)
    # Task 0 is at its best when learnt, task 1 later, and task 2 at the very end.
    skill = np.array([[6, 0, 0, 0, 0], [4, 3, 0, 0, 0], [3, 6, 2, 0, 0], [1, 4, 1, 5, 0], [2, 1, 4, 3, 7]])
    logits = generator.normal(0, 2, (len(labels), CLASSES))
    logits[np.arange(len(labels)), labels] += skill[task, labels // 2]
    return logits.astype(np.float32), labels


def summarise_gradient(gradients):
    """For each top-level layer, the norm of its gradient and then the projections on standard normal directions.

    An error of norm e, in whichever direction, moves each projection by about e.
    """
    squares = defaultdict(float)
    projections = defaultdict(lambda: np.zeros(PROJECTIONS))
    for name, gradient in gradients.items():
        layer = name.split(".")[0]
        flat = gradient.astype(np.float64).ravel()
        squares[layer] += flat @ flat
        projections[layer] += random(f"directions/{name}").normal(size=(PROJECTIONS, len(flat))) @ flat
    return {layer: [np.sqrt(squares[layer]), *projections[layer]] for layer in squares}

"""Ways to read a figure's drawn objects."""

import numpy as np
from matplotlib.colors import to_rgb


def legend(canvas):
    """Each line's sample, by its label."""
    (found,) = canvas.figure.legends
    return {
        " ".join(text.get_text().split()): line for text, line in zip(found.texts, found.legend_handles, strict=True)
    }


def texts(canvas):
    return [" ".join(text.get_text().split()) for text in canvas.figure.texts]


def grey(colour):
    return float(np.dot(to_rgb(colour), (0.299, 0.587, 0.114)))


def with_tasks(results, tasks):
    """The same runs on a longer stream, with accuracies that differ by seed."""
    return [
        result
        | {"accuracy_matrix": [[result["final_accuracy"]] * row for row in range(1, tasks + 1)]}
        | {"task_classes": [1] * tasks, "classes": [f"c{task}" for task in range(tasks)], "test_counts": [10] * tasks}
        for result in results
    ]

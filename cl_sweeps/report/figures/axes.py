"""What the rows and columns of a run's accuracy matrix stand for, in every kind of stream."""

from collections.abc import Iterable

from cl_sweeps.store.result import Content


def row_tasks(result: Content) -> range:
    """The task after which each row was scored. Joint training has only the last, and a continued run the last few."""
    last = len(result.get("domains") or result["task_classes"])
    return range(last - len(result["accuracy_matrix"]) + 1, last + 1)


def first_task(result: Content) -> int:
    """The number of the run's first task, and of the matrix's first column."""
    return result.get("earlier_tasks", 0) + 1


def shared_names(results: Iterable[Content], key: str) -> list[str] | None:
    """Their "classes", "domains" or "test_domains", if all have the same in the same order."""
    first, *others = (result.get(key) for result in results)
    return first if all(names == first for names in others) else None

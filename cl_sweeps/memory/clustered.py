"""CDD's centroid caching (Liu et al., ICASSP 2023): store the images nearest the centres of each class's clusters.

Departures: the authors cluster while they train, and re-encode a cache when it is full. Here it is one shuffled pass
when the task ends, over that network's features. Their radius of 6 suits only their own features' scale. Here it is
the class's root-mean-square distance from its mean (inferred).
"""

from dataclasses import dataclass

import numpy as np

from cl_sweeps.data.scenarios.scenario import Scenario
from cl_sweeps.memory.at_task_end import PerClass
from cl_sweeps.memory.base import EMPTY, Features

CACHE = 20


@dataclass
class Cluster:
    count: int
    cache: list[int]  # rows, nearest the centroid first once the pass has ended
    dropped: list[int]


def find_clusters(points: np.ndarray, radius: float) -> list[Cluster]:
    """Each point in turn joins the nearest centroid within `radius`, or else starts a cluster."""
    centroids, squared_norms = np.empty_like(points), np.empty(len(points))
    clusters: list[Cluster] = []

    def nearest_first(rows: list[int], number: int) -> list[int]:
        return [rows[i] for i in np.linalg.norm(points[rows] - centroids[number], axis=1).argsort(kind="stable")]

    for row, point in enumerate(points):
        known = len(clusters)
        apart = squared_norms[:known] - 2 * (centroids[:known] @ point) + point @ point
        if not (apart <= radius**2).any():
            centroids[known], squared_norms[known] = point, point @ point
            clusters.append(Cluster(1, [row], []))
            continue
        cluster = clusters[number := int(apart.argmin())]
        if len(cluster.cache) == CACHE:
            centroids[number] = points[cluster.cache].mean(axis=0)
            *cluster.cache, farthest = nearest_first(cluster.cache, number)
            cluster.dropped.append(farthest)
        cluster.count += 1
        cluster.cache.append(row)
        centroids[number] += (point - centroids[number]) / cluster.count
        squared_norms[number] = centroids[number] @ centroids[number]
    for number, cluster in enumerate(clusters):
        cluster.cache, cluster.dropped = nearest_first(cluster.cache, number), nearest_first(cluster.dropped, number)
    return clusters


class Clustered(PerClass):
    """Each slot of a class's quota takes the most central unused image of a cluster, drawn in proportion to its size.

    A cluster whose cache is used up goes on to the images that it dropped, so that any quota can be filled.
    """

    def build(self, capacity: int, scenario: Scenario, epochs: int) -> None:
        super().build(capacity, scenario, epochs)
        self.clusters = np.zeros(self.slots, dtype=np.int64)  # within its class, for the items stored last

    def choose(self, candidates: np.ndarray, quota: int, rng: np.random.Generator, features: Features) -> np.ndarray:
        candidates = rng.permutation(candidates)
        points = features(candidates)
        clusters = find_clusters(points, float(np.sqrt(points.var(axis=0).sum())))
        queues = [cluster.cache + cluster.dropped for cluster in clusters]
        counts = np.array([cluster.count for cluster in clusters])
        rows, numbers = [], []
        for _ in range(quota):
            numbers.append(number := rng.choice(len(counts), p=counts / counts.sum()))
            rows.append(queues[number].pop(0))
            counts[number] *= bool(queues[number])
        slots = np.flatnonzero(self.indices == EMPTY)[:quota]  # where they are about to be stored
        self.clusters[slots] = numbers[: len(slots)]
        return candidates[rows]

"""Let a step's independent terms overlap on a GPU, each on its own stream. A batch of 32 does not fill a large one."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cache

import torch

LANES = 8


@cache
def side_streams(device: torch.device) -> list[torch.cuda.Stream]:
    """Only for a run that has the device to itself: each stream has one cuBLAS workspace, which its graphs share."""
    return [torch.cuda.Stream(device) for _ in range(LANES)]


class Lanes:
    """One step's streams. With none, everything runs in order on the current one, with the same result."""

    def __init__(self, streams: list[torch.cuda.Stream]) -> None:
        self.streams = streams
        self.used: list[torch.cuda.Stream] = []
        self.events: dict[Hashable, torch.cuda.Event] = {}

    @contextmanager
    def next_lane(self) -> Iterator[None]:
        """Run on a side stream, after all that the main stream has been given so far."""
        if not self.streams:
            yield
            return
        stream = self.streams[len(self.used) % len(self.streams)]
        stream.wait_stream(torch.cuda.current_stream())
        self.used.append(stream)
        with torch.cuda.stream(stream):
            yield

    def done(self, key: Hashable) -> None:
        """Mark the point at which something that other lanes may need is ready."""
        if self.streams:
            self.events[key] = torch.cuda.current_stream().record_event()

    def need(self, key: Hashable) -> None:
        if key in self.events:
            torch.cuda.current_stream().wait_event(self.events[key])

    def join(self) -> None:
        for stream in set(self.used):
            torch.cuda.current_stream().wait_stream(stream)

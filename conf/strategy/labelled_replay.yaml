# @package strategies.replay
_target_: cl_sweeps.strategies.labelled_replay.LabelledReplay
weight: ???
from_task: 1

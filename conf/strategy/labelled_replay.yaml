# @package strategies.replay
_target_: labelled_replay
weight: ???
from_task: 1

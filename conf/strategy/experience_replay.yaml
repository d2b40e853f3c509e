# @package strategies.replay
_target_: cl_sweeps.strategies.replay.ExperienceReplay

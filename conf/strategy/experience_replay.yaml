# @package strategies.replay
_target_: experience_replay

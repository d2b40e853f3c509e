# @package strategies.replay
_target_: train_on_memory

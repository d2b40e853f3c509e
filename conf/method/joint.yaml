# @package _global_
# One network trained on all tasks at once: the upper bound.
method:
  joint: true
  traits: [single_task]

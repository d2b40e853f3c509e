# @package _global_
# NPCL: replay through a neural process, with a latent variable for each task.
defaults:
  - /strategy/nearest_mean
  - _self_

method:
  memory: reservoir
  lr: {default: 0.1, quick: 0.02, cifar10_icf: null}
  readout: neural_process
  traits: [no_head]
  search:
    lr: tag(log, relative, interval(0.1, 10))
strategies:
  npcl:
    _target_: npcl
    width: {default: 128, quick: 32}
    passes: {default: 15, quick: 5}
    dropout: 0.25
    global_kl: 0.1
    task_kl: 0.1
    global_drift: 0
    task_drift: 0

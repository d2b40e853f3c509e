# @package _global_
# IDER's second-pass and distillation terms, on top of the base method's own loss.
defaults:
  - /strategy@strategies: ider
  - _self_

addon:
  lambda: {default: 0.05, cifar100: 0.5}
  off_at_zero: [idempotence, idempotent_distillation, second_pass] # lambda=0 is the base method
  refuses:
    ider: it has IDER's modules already
    closed_form: it trains no network
    single_task: it has no earlier network to distil from
    no_head: it does not train the linear head whose prediction IDER feeds back
    fresh_network: it trains a new network for each task, and by design carries nothing over but the memory
  search:
    lambda: tag(log, relative, interval(0.1, 10))
strategies:
  idempotence:
    first_pass: false
  idempotent_distillation:
    weight: ${addon.lambda}
    repeat_statistics: false

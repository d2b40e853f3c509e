# @package strategies
idempotence:
  _target_: idempotence
  weight: 0.5
  replay_weight: 0.5
  first_pass: true
  second_pass: true
  null_probability: 1
  null_input: uniform
idempotent_distillation:
  _target_: idempotent_distillation
  weight: ???
  current_ratio: {default: 1, cifar100: 0.8}
  teacher_mode: train
  repeat_statistics: true
  null_input: ${..idempotence.null_input}
second_pass:
  _target_: second_pass

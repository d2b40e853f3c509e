# @package _global_
method:
  traits: [closed_form]
strategies:
  no_steps:
    _target_: no_steps

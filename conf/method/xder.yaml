# @package _global_
# X-DER. lambda is the paper's alpha; comments give its names for the other settings.
defaults:
  - _self_
  - /strategy/nearest_mean

method:
  lambda: {default: 0.3, cifar100: {500: 0.3, 2000: 0.6}}
  memory: shrinking
  lr: {default: null, cifar10: 0.03, cifar100: 0.03}
  search:
    lr: tag(log, relative, interval(0.1, 10))
    lambda: tag(log, relative, interval(0.1, 10))
strategies:
  dark:
    _target_: logit_rewriting
    weight: ${method.lambda}
    attenuation: 0.85 # gamma
  separated:
    _target_: separated_softmax
    replay_weight: {default: 1, cifar100: {500: 0.8, 2000: 0.9}} # beta
  future:
    _target_: future_heads
    weight: 0.05 # lambda
    temperature: 5
    views: {default: 2, cifar10: 4}
    draw_size: 64
  margins:
    _target_: logit_margins
    weight: {default: 0.01, cifar100: {500: 0.001, 2000: 0.01}} # eta
    margin: {default: 0.5, cifar100: {500: 0.7, 2000: 0.2}} # m

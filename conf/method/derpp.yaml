# @package _global_
# DER++: replay of stored logits and of labels. lambda is the paper's alpha, strategies.replay.weight its beta.
defaults:
  - /strategy/dark_experience
  - /strategy/labelled_replay
  - /strategy/nearest_mean
  - _self_

method:
  lambda:
    default: 0.1
    features: 0.3
    mnist: {200: 0.2, 500: 1}
    mnist_domains: 1
    rotated_mnist: {200: 1, 500: 0.5}
    cifar10: {200: 0.1, 500: 0.2}
    gcil: 0.2
  memory: reservoir
  lr: {default: null, features: 0.1, mnist: 0.03, mnist_domains: {200: 0.1, 500: 0.2}, cifar10: 0.03, cifar100: 0.03, gcil: 0.1}
  replay_size: {default: null, mnist: {200: 128, 500: 10}}
  search:
    lr: tag(log, relative, interval(0.1, 10))
    lambda: tag(log, relative, interval(0.1, 10))
    strategies.replay.weight: tag(log, relative, interval(0.1, 10))
strategies:
  replay:
    weight:
      default: 0.5
      mnist: {200: 1, 500: 0.5}
      permuted_mnist: {200: 1, 500: 0.5}
      rotated_mnist: {200: 0.5, 500: 1}
      gcil_uniform: {200: 0.5, 500: 0.6}
      gcil_longtail: {200: 0.6, 500: 0.8}

# @package _global_
# DER: replay of stored logits. lambda is the paper's alpha.
defaults:
  - /strategy/dark_experience
  - /strategy/nearest_mean

method:
  lambda: {default: 0.3, mnist: {200: 0.2, 500: 1}, mnist_domains: 1, rotated_mnist: {200: 1, 500: 0.5}}
  memory: reservoir
  lr: {default: null, quick: 0.2, mnist: 0.03, cifar10: 0.03, cifar100: 0.03}
  replay_size: {default: null, mnist: {200: 10, 500: 128}}
  search:
    lr: tag(log, relative, interval(0.1, 10))
    lambda: tag(log, relative, interval(0.1, 10))

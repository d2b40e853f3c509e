# @package strategies.semantic
_target_: semantic_memories
weight: {default: 0.15, mnist: 2, gcil_longtail: 0.1}
plastic_rate:
  default: 0.9
  mnist: 1
  cifar10: {200: 0.3, 500: 0.9}
  cifar100: {500: 0.5, 2000: 1}
  gcil_uniform: {200: 0.7, 500: 0.9}
  gcil_longtail: 0.7
stable_rate: {default: 0.1, mnist: 0.9, cifar100: {500: 0.1, 2000: 0.8}, gcil: 0.6}
# A small run has a fiftieth of the steps and a medium one a sixth, so their averages are as much shorter.
decay: {default: 0.999, mnist: 0.99, small: 0.95, medium: 0.994, quick: 0.9}
longest_average: 1.5 # tasks
draw: replay

defaults:
  - quick
  - _self_

description: a small sample of Fashion-MNIST at three angles, for trying out a domain stream
scenario: domains
domains: {kind: rotated, seed: 0}
tasks: 3
epochs: 3

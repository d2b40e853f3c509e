# The IDER authors' Tiny-ImageNet results: 10 runs.
grids:
  - {benchmark: tinyimagenet, buffer: 4000, method: "er,ider", seed: "0,1,2,3,4"}

paper: ider
title: IDER on Split Tiny-ImageNet
source: the README of github.com/YutingLi0606/Idempotent-Continual-Learning
images: {train: 100000, test: 10000}
published:
  - {when: method=er, accuracy: 25.20, deviation: 0.70}
  - {when: method=ider, accuracy: 43.25, deviation: 1.26}

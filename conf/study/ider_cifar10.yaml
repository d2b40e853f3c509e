# The IDER paper's CIFAR-10 columns: 60 runs.
grids:
  - {benchmark: cifar10, buffer: "200,500", method: "er,derpp,xder,bfp,ider,bfp_id", seed: "0,1,2,3,4"}

paper: ider
title: IDER on Split CIFAR-10
source: the IDER paper (arXiv 2603.00624), as summarised on papernotes.org; reruns from the README of github.com/YutingLi0606/Idempotent-Continual-Learning
images: {train: 50000, test: 10000}
published:
  - {when: method=er buffer=200, accuracy: 44.46, rerun: [48.89, 2.19]}
  - {when: method=derpp buffer=200, accuracy: 62.19}
  - {when: method=xder buffer=200, accuracy: 64.10}
  - {when: method=bfp buffer=200, accuracy: 68.64}
  - {when: method=ider buffer=200, accuracy: 71.02, rerun: [70.68, 1.10]}
  - {when: method=bfp_id buffer=200, accuracy: 71.99}
  - {when: method=er buffer=500, accuracy: 58.84, rerun: [60.62, 2.46]}
  - {when: method=derpp buffer=500, accuracy: 70.10}
  - {when: method=xder buffer=500, accuracy: 67.42}
  - {when: method=bfp buffer=500, accuracy: 73.51}
  - {when: method=ider buffer=500, accuracy: 74.74, rerun: [75.52, 1.35]}
  - {when: method=bfp_id buffer=500, accuracy: 76.65}

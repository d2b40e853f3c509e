# The IDER paper's CIFAR-100 columns: 60 runs.
grids:
  - {benchmark: cifar100, buffer: "500,2000", method: "er,derpp,xder,bfp,ider,bfp_id", seed: "0,1,2,3,4"}

paper: ider
title: IDER on Split CIFAR-100
source: the IDER paper (arXiv 2603.00624), as summarised on papernotes.org; reruns from the README of github.com/YutingLi0606/Idempotent-Continual-Learning
images: {train: 50000, test: 10000}
published:
  - {when: method=er buffer=500, accuracy: 23.41, rerun: [21.28, 1.08]}
  - {when: method=derpp buffer=500, accuracy: 37.69}
  - {when: method=xder buffer=500, accuracy: 48.14}
  - {when: method=bfp buffer=500, accuracy: 46.70}
  - {when: method=ider buffer=500, accuracy: 44.82, rerun: [45.21, 1.20]}
  - {when: method=bfp_id buffer=500, accuracy: 48.53}
  - {when: method=er buffer=2000, accuracy: 40.47, rerun: [37.93, 0.76]}
  - {when: method=derpp buffer=2000, accuracy: 51.82}
  - {when: method=xder buffer=2000, accuracy: 57.57}
  - {when: method=bfp buffer=2000, accuracy: 57.39}
  - {when: method=ider buffer=2000, accuracy: 56.59, rerun: [56.30, 0.50]}
  - {when: method=bfp_id buffer=2000, accuracy: 57.74}

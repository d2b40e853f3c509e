# The ICF paper's ablation and its sweep of lambda: 27 runs.
grids:
  - {benchmark: cifar10_icf, method: "finetune,replay", seed: "42,123,456"}
  - {benchmark: cifar10_icf, method: icf_only, lambda: 0.1, seed: "42,123,456"}
  - {benchmark: cifar10_icf, method: icf, lambda: "0.1,1,5,10,20,50", seed: "42,123,456"}

paper: icf
title: ICF on Split CIFAR-10
source: results/raw_numbers.txt of github.com/AminHasibul/Continual-Learning-UsingInterClusterDistance
images: {train: 50000, test: 10000}
published:
  - {when: method=finetune, accuracy: 19.0, deviation: 0.1}
  - {when: method=replay, accuracy: 23.1, deviation: 2.5}
  - {when: method=icf_only, accuracy: 19.2, deviation: 0.1}
  - {when: method=icf lambda=0.1, accuracy: 22.5, deviation: 1.4}
  - {when: method=icf lambda=1, accuracy: 21.9, deviation: 2.4}
  - {when: method=icf lambda=5, accuracy: 22.1, deviation: 0.3}
  - {when: method=icf lambda=10, accuracy: 21.9, deviation: 1.8}
  - {when: method=icf lambda=20, accuracy: 20.3, deviation: 0.9}
  - {when: method=icf lambda=50, accuracy: 20.1, deviation: 0.5}

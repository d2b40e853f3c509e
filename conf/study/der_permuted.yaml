# The DER paper's Permuted MNIST column: 50 runs. As there, each seed draws its own permutations.
grids:
  - &protocol
    benchmark: permuted_mnist
    benchmark.domains.seed: ${seed}
    method: joint,finetune,ewc,si
    seed: 0,1,2,3,4
  - {<<: *protocol, buffer: "200,500", method: "er,der,derpp"}

paper: der
title: DER on Permuted MNIST
source: the DER paper (arXiv 2004.07211), Table 2
images: {train: 1200000, test: 200000}
published:
  - {when: method=joint, accuracy: 94.33, deviation: 0.17}
  - {when: method=finetune, accuracy: 40.70, deviation: 2.33}
  - {when: method=ewc, accuracy: 75.79, deviation: 2.25}
  - {when: method=si, accuracy: 65.86, deviation: 1.57}
  - {when: method=er buffer=200, accuracy: 72.37, deviation: 0.87}
  - {when: method=der buffer=200, accuracy: 81.74, deviation: 1.07}
  - {when: method=derpp buffer=200, accuracy: 83.58, deviation: 0.59}
  - {when: method=er buffer=500, accuracy: 80.60, deviation: 0.86}
  - {when: method=der buffer=500, accuracy: 87.29, deviation: 0.46}
  - {when: method=derpp buffer=500, accuracy: 88.21, deviation: 0.39}

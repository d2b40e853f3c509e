# The DER paper's Rotated MNIST column: 50 runs. As there, each seed draws its own angles.
grids:
  - &protocol
    benchmark: rotated_mnist
    benchmark.domains.seed: ${seed}
    method: joint,finetune,ewc,si
    seed: 0,1,2,3,4
  - {<<: *protocol, buffer: "200,500", method: "er,der,derpp"}

paper: der
title: DER on Rotated MNIST
source: the DER paper (arXiv 2004.07211), Table 2
images: {train: 1200000, test: 200000}
published:
  - {when: method=joint, accuracy: 95.76, deviation: 0.04}
  - {when: method=finetune, accuracy: 67.66, deviation: 8.53}
  - {when: method=ewc, accuracy: 77.35, deviation: 5.77}
  - {when: method=si, accuracy: 71.91, deviation: 5.83}
  - {when: method=er buffer=200, accuracy: 85.01, deviation: 1.90}
  - {when: method=der buffer=200, accuracy: 90.04, deviation: 2.61}
  - {when: method=derpp buffer=200, accuracy: 90.43, deviation: 1.87}
  - {when: method=er buffer=500, accuracy: 88.91, deviation: 1.44}
  - {when: method=der buffer=500, accuracy: 92.24, deviation: 1.12}
  - {when: method=derpp buffer=500, accuracy: 92.77, deviation: 1.05}

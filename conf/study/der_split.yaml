# The DER paper's Split MNIST column, class-incremental: 85 runs.
grids:
  - &protocol {benchmark: mnist, method: "joint,finetune,ewc,si,lwf", seed: "0,1,2,3,4"}
  - {<<: *protocol, buffer: "200,500", method: "er,gem,agem,icarl,der,derpp"}

paper: der
title: DER on Split MNIST
source: the DER paper (arXiv 2004.07211), Table 4
images: {train: 60000, test: 10000}
published:
  - {when: method=joint, accuracy: 95.57, deviation: 0.24}
  - {when: method=finetune, accuracy: 19.60, deviation: 0.04}
  - {when: method=ewc, accuracy: 20.46, deviation: 1.01}
  - {when: method=si, accuracy: 19.27, deviation: 0.30}
  - {when: method=lwf, accuracy: 19.62, deviation: 0.01}
  - {when: method=er buffer=200, accuracy: 80.43, deviation: 1.89}
  - {when: method=gem buffer=200, accuracy: 80.11, deviation: 1.54}
  - {when: method=agem buffer=200, accuracy: 45.72, deviation: 4.26}
  - {when: method=icarl buffer=200, accuracy: 70.51, deviation: 0.53}
  - {when: method=der buffer=200, accuracy: 84.55, deviation: 1.64}
  - {when: method=derpp buffer=200, accuracy: 85.61, deviation: 1.40}
  - {when: method=er buffer=500, accuracy: 86.12, deviation: 1.89}
  - {when: method=gem buffer=500, accuracy: 85.99, deviation: 1.35}
  - {when: method=agem buffer=500, accuracy: 46.66, deviation: 5.85}
  - {when: method=icarl buffer=500, accuracy: 70.10, deviation: 1.08}
  - {when: method=der buffer=500, accuracy: 90.54, deviation: 1.18}
  - {when: method=derpp buffer=500, accuracy: 91.00, deviation: 1.49}

# IDER against ER on the DER paper's domain streams. Its default lambda is also the best of ider_lambda_on_mnist.
grids:
  - benchmark: permuted_mnist,rotated_mnist
    benchmark.domains.seed: ${seed}
    method: er,ider
    seed: 0,1,2,3,4

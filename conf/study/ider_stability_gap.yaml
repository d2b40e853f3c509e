# Whether IDER narrows ER's stability gap. Both have ER's rate, and lambda is the best of ider_lambda_on_mnist.
grids:
  - &split {benchmark: mnist, lr: 0.01, eval_steps: 5, eval_images: 250, precision: fp32, seed: "0,1,2,3,4", method: er}
  - {<<: *split, method: ider, lambda: 0.3}
  - benchmark: rotated_mnist
    benchmark.domains.seed: ${seed}
    tasks: 3
    eval_steps: 2
    eval_images: 500
    seed: 0,1,2,3,4
    method: er,ider

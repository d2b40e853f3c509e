# A brief search for IDER's lambda on validation images, with a seed that no other study uses.
grids:
  - &search {benchmark: "permuted_mnist,rotated_mnist", tasks: 5, method: ider, lambda: "0.05,0.3,1", validation: 0.1, seed: 100}
  - {<<: *search, benchmark: mnist, lr: 0.01}

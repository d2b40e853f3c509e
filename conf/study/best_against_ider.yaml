# The frozen recipe against IDER and BFP+ID as tuned on validation data at this scale, on seeds that no tuning used.
grids:
  - &fresh {benchmark: cifar10, scale: small, seed: "range(100,105)", method: "best,er"}
  - {<<: *fresh, method: "ider,bfp_id", lr: 0.05, lambda: 0.3}

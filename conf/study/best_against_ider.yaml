# The frozen recipe against IDER in long training, on seeds that no tuning used.
grids:
  - {benchmark: cifar10, scale: medium, seed: "1,2,3", method: "best,ider"}

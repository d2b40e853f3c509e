# Whether IDER's gain holds on a Transformer. Choose each method's rate by its validation accuracy.
grids:
  - {benchmark: cifar10, scale: small, seed: "0,1,2", backbone: vit, method: "er,ider", lr: "0.03,0.1", validation: 0.1}

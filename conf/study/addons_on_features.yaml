# Whether IDER and ICF help a head on a frozen ViT-B/16: 30 runs. Each lambda was chosen on validation data.
grids:
  - &er {benchmark: cifar100, encoder: vit_base_patch16_224.augreg_in21k, method: er, seed: "0,1,2,3,4"}
  - {<<: *er, addon: icf, lambda: 0.1}
  - {<<: *er, addon: ider, lambda: 1.5}
  - {<<: *er, method: derpp, lambda: 1}
  - {<<: *er, method: derpp, method.lambda: 1, addon: icf, lambda: 0.1}
  - {<<: *er, method: derpp, method.lambda: 1, addon: ider, lambda: 1.5}

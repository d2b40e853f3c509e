# The RanPAC paper's classifiers on a frozen ViT-B/16, with the other methods of closed form: 14 runs.
grids:
  - &protocol
    benchmark: cifar100
    class_order: 1993
    encoder: vit_base_patch16_224.augreg_in21k
    encoder_size: 224
    method: "ncm,ridge,ranpac,best"
    seed: "0,1,2"
  - {<<: *protocol, method: "fecam,slda", seed: 0} # their accuracy does not depend on the seed

paper: ranpac
title: RanPAC without its adapter on Split CIFAR-100
source: paper_tables/Table_data_main_cifar224.csv of github.com/RanPAC/RanPAC
images: {train: 50000, test: 10000}
published:
  - {when: method=ncm, accuracy: 83.4}
  - {when: method=ridge, accuracy: 87.0}
  - {when: method=ranpac, accuracy: 89.0}

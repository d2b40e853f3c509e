# The names that reports print. Any other goes by its file's name, or by what `names` in a store's paper.yaml says.
methods:
  agem: A-GEM
  best: Best recipe
  bfp: BFP
  bfp_id: BFP+ID
  cdd: CDD
  clser: CLS-ER
  clser_id: CLS-ER+ID
  der: DER
  derpp: DER++
  er: ER
  er_ace: ER-ACE
  ewc: Online EWC
  fecam: FeCAM
  finetune: Fine-tuning
  gdumb: GDumb
  gem: GEM
  icarl: iCaRL
  icf: ICF
  icf_only: ICF-only
  ider: ER+ID
  joint: Joint
  lwf: LwF
  ncm: NCM
  npcl: NPCL
  ranpac: RanPAC
  replay: Replay
  ridge: Ridge
  scr: SCR
  si: SI
  slda: SLDA
  xder: X-DER
addons:
  icf: ICF
  ider: IDER
benchmarks:
  cifar10: Split CIFAR-10
  cifar100: Split CIFAR-100
  cifar10_icf: Split CIFAR-10 (ICF protocol)
  fashion_mnist: Split Fashion-MNIST
  gcil_longtail: GCIL-CIFAR-100 (long tail)
  gcil_uniform: GCIL-CIFAR-100 (uniform)
  mnist: Split MNIST
  permuted_mnist: Permuted MNIST
  quick: Fashion-MNIST sample
  quick_domains: Fashion-MNIST sample (domains)
  rotated_mnist: Rotated MNIST
  tinyimagenet: Split Tiny ImageNet

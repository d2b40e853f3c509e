# Every setting is described in docs/settings.md. null means "the method's own, or else the benchmark's".
defaults:
  - _self_
  - backbone: convnet
  - optional protocol: ${inputs}
  - benchmark: quick
  - scale: full
  - method: icf
  - inputs: pixels # follows encoder=. Hydra lets a method refer only to groups below it
  - addon: none
  - study: null
  - override hydra/launcher: joblib
  - override hydra/help: cl_sweeps

# What is trained
lambda: null
seed: 42
buffer: null
memory: null
memory_options: {}
epochs: null
memory_epochs: null
lr: null
batch_size: null
replay_size: null
optimizer:
  name: null
  momentum: null
  weight_decay: null
  restart: null
  milestones: null
  decay: null
  schedule: null
  warmup: null
  clip: null
readout: null
precision: auto
callbacks: {}
updates_per_batch: 1
start_from: null

# On a pretrained model's features
encoder: null
encoder_architecture: null
encoder_size: null
preprocess: null

# On what
scenario: null
tasks: null
class_order: null
domain_order: null
validation: 0
data:
  path: null
  image_size: null
  labels: null
  label_column: null
  class_depth: null
  test_share: 0.2
  split_seed: 0

# Evaluation during training
eval_steps: 0
eval_images: null

# How
device: auto
threads: null
graphs: true
eval_every: 0
diagnostics_every: null
checkpoint_seconds: 60
logger: null

# The sweep
store: multirun
workers: null
runs_per_gpu: 8
dry_run: false
force: false
report: null
wandb: {mode: auto, project: null, entity: null}
tune: null
tuning: {seed: 0, seeds: 1, sampler: tpe, stopping: true}

# What the files under benchmark/, method/, addon/ and study/ adjust
benchmark: # the protocol of Mammoth and IDER
  description: ???
  presets: [] # the keys under which a method's tuned values are looked up, in order
  source: {name: "???", shape: null, classes: null, standardise: true}
  tasks: 5
  gcil: null
  scenario: classes
  domains: null # {kind: permuted or rotated, seed: ...} makes them from one set of images
  preprocess: model
  buffer: 200
  epochs: 50
  batch_size: 32
  drop_last: false
  even_batches: false
  lr: 0.03
  optimizer:
    name: sgd
    momentum: 0
    weight_decay: 0
    restart: true
    milestones: []
    decay: 0.1
    schedule: constant
    warmup: 0
    clip: null
  transform: {mean: null, std: null, pad: 4, flip: true} # null: computed from the training images
  resnet_init: default
  small_per_class: null
method:
  lambda: null
  memory: null
  epochs: null
  memory_epochs: null
  lr: null
  batch_size: null
  tasks: null
  replay_size: null
  optimizer: {}
  readout: linear
  joint: false
  traits: []
  search: # what tune= tries, where the method's file says nothing else
    lr: tag(log, relative, interval(0.1, 10))
    lambda: tag(log, relative, interval(0.1, 10))
addon:
  lambda: null
  refuses: {}
  off_at_zero: []
  search:
    lambda: tag(log, relative, interval(0.1, 10))
strategies: {}
study:
  grids: []

hydra:
  job:
    name: cl_sweeps
  sweep:
    dir: ${store}

# The benchmark's own protocol.
resnet_width: 64
epochs: null
keep: 1
keep_per_class: null

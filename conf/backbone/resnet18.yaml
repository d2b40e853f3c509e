_target_: cl_sweeps.backbones.resnet.resnet
depth: 18
width: ${scale.resnet_width}
init: ${benchmark.resnet_init}

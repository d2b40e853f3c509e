_target_: resnet
depth: 18
width: ${scale.resnet_width}
init: ${benchmark.resnet_init}

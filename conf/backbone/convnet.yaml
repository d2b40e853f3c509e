_target_: cl_sweeps.backbones.convnet.convnet
width: 16

_target_: cl_sweeps.backbones.mlp.mlp
width: 100

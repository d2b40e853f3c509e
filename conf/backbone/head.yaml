_target_: mlp
width: 100

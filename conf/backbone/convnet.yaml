_target_: convnet
width: 16

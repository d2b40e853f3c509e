_target_: lenet.LeNet
features: 84

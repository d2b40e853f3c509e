# scale=small's images and network, trained long enough for a memory to be memorised, as at full scale.
defaults:
  - small
  - _self_

epochs: 40

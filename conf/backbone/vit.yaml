_target_: vit
width: 128
depth: 6
heads: 4
patch: null # in pixels; null gives at most 8 × 8 patches

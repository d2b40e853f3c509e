# @package _global_
# The backbone reads images. This is chosen whenever there is no encoder.
{}

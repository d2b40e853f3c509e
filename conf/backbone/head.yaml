# What encoder= trains in place of a backbone for images.
_target_: head
width: 256

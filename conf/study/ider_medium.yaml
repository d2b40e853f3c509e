# IDER, whole and without each of its two modules, beside ER and DER++, in long training.
grids:
  - &protocol {benchmark: cifar10, scale: medium, seed: "0,1,2", method: "er,derpp,ider"}
  - {<<: *protocol, method: ider, lambda: 0}
  - {<<: *protocol, method: ider, strategies.idempotence.second_pass: false}

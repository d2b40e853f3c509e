# What IDER's gain is made of: memory policy × standard module × distillation, beside ER under both policies.
grids:
  - &er {benchmark: cifar10, scale: small, seed: "0,1,2", method: er, memory: "reservoir,balanced"}
  - {<<: *er, method: ider, strategies.idempotence.second_pass: "false,true", lambda: "0,0.05"}

# Margin × staleness × own-class repulsion, on the ICF paper's replay and on ER. Then the verdict under distillation,
# a larger memory and another class order. lambda is 1, ten times the paper's best, so that the term's form can show.
grids:
  - &replay {benchmark: cifar10_icf, scale: small, seed: "0,1,2", method: replay}
  - &er {benchmark: cifar10, scale: small, seed: "0,1,2", method: er}
  - &forms
    <<: *replay
    method: icf
    lambda: 1
    strategies.icf.margin: "null,0.8"
    strategies.icf.refresh: "false,true"
    strategies.icf.spare_own: "false,true"
  - {<<: [*er, *forms], addon: icf}
  - {<<: *er, method: derpp}
  - {<<: *er, method: derpp, addon: icf, lambda: 1}
  - {<<: *replay, method: "replay,icf", lambda: 1, buffer: 2000}
  - {<<: *replay, method: "replay,icf", lambda: 1, class_order: [8, 9, 0, 3, 1, 2, 5, 7, 4, 6]}

# The IDER paper's GCIL-CIFAR-100 tables: 80 runs.
grids:
  - {benchmark: "gcil_uniform,gcil_longtail", buffer: "200,500", method: "er,clser,ider,clser_id", seed: "0,1,2,3,4"}

paper: ider
title: IDER on GCIL-CIFAR-100
source: the IDER paper (arXiv 2603.00624), as summarised on papernotes.org
images: {train: 19424, test: 10000} # the least that a stream uses
published:
  - {when: benchmark=gcil_uniform method=er buffer=200, accuracy: 16.34}
  - {when: benchmark=gcil_uniform method=ider buffer=200, accuracy: 26.66}
  - {when: benchmark=gcil_uniform method=clser buffer=200, accuracy: 22.37}
  - {when: benchmark=gcil_uniform method=clser_id buffer=200, accuracy: 31.17}
  - {when: benchmark=gcil_uniform method=er buffer=500, accuracy: 28.76}
  - {when: benchmark=gcil_uniform method=ider buffer=500, accuracy: 40.54}
  - {when: benchmark=gcil_uniform method=clser buffer=500, accuracy: 36.80}
  - {when: benchmark=gcil_uniform method=clser_id buffer=500, accuracy: 37.57}

app_name: cl_sweeps
header: "cl_sweeps: sweeps for continual-learning research"
footer: |-
  Other commands, each with its own --help:

    python -m cl_sweeps.report      tables and figures        python -m cl_sweeps.export  a model as ONNX
    python -m cl_sweeps.reproduce   the papers' studies       python -m cl_sweeps.store   list or prune runs
    python -m cl_sweeps.dashboard   a W&B workspace

  The manual is in ${manual:}

    tutorials/new-loss.md      a new loss, tuned fairly, to a LaTeX table
    tutorials/photographs.md   your photographs to an exported model
    tutorials/reproduce.md     reproducing a paper, from a laptop to Slurm
    settings.md                every setting
    hydra.md                   experiment files and tab completion
template: |-
  ${hydra.help.header}

    python -m cl_sweeps method=icf lambda=0.1,1,5 seed=42,123,456 -m

  Give each setting as name=value. With -m, comma-separated values are swept.
  Repeat a command to finish it: finished runs are skipped and partial ones resumed.

    lambda=      weight of the method's own term, or of the add-on's
    seed=  buffer=  memory=  epochs=  lr=  batch_size=  tasks=  validation=
    tune=30      try 30 settings of each method on validation images, then train the winners
    data.path=   a local copy of the data        store=    the results folder
    encoder=     a frozen timm model             start_from=  a finished run, to add data.path to
    device=      auto, cpu, cuda or cuda:N       workers=  parallel processes
    precision=   auto, bf16 or fp32              wandb.mode=  auto, online, offline or disabled
    dry_run=true list the jobs and their cost    force=true   train finished runs again
    --cfg job    print each job's settings       --config-dir FOLDER   add your own YAML and Python files

  Choices:

  $APP_CONFIG_GROUPS
  ${hydra.help.footer}

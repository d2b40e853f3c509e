# One Slurm array task per run. Two minutes before its time limit a task requeues itself, and resumes from its checkpoint.
defaults:
  - submitit_slurm

timeout_min: 240
cpus_per_task: 4
gpus_per_node: 1
mem_gb: 16
max_num_timeout: 100
additional_parameters: {requeue: true}

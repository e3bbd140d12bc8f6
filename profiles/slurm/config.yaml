# YOUR SITE. Without these two lines, jobs go to your default account and the default partition.
default-resources:
  # slurm_account: my_project
  # slurm_partition: compute
  tmpdir: system_tmpdir

executor: slurm
jobs: 100  # in the queue at once
local-cores: 4  # of this machine, for the catalog and the other small rules
retries: 2  # each with twice the memory and time
latency-wait: 120  # a shared file system may be slow to show a new file
scheduler: greedy
scheduler-subsample: 200  # or each round looks at every waiting job
max-checksum-file-size: 0  # or it reads every small input file once more
rerun-incomplete: true
nolock: true  # gridshard has its own lock, which a kill releases. Remove this line if your Snakefile has other rules.
slurm-status-command: squeue  # sacct never answers where there is no accounting
slurm-init-seconds-before-status-checks: 10
slurm-jobname-prefix: gridshard
slurm-pass-command-as-script: true  # no second shell gets to read the paths

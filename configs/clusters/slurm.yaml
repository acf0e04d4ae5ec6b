# Workers on SLURM. Copy this file, change it, and give the copy to --cluster.
workers: 20            # Each is a job of its own. --workers replaces this number.
cores: 2               # for each worker
memory: 8 GB           # for each worker
walltime: "04:00:00"   # A worker whose time runs out is replaced.
gpus: 0                # 0 or 1 for each worker
partition: null        # null leaves these three to the cluster
account: null
interface: null        # the network between the nodes, such as ib0
sbatch: []             # further options, such as --constraint=avx512
setup: []              # shell lines to run before a worker starts, such as module load cuda
python: null           # By default, the one that runs mstk.
logs: mstk-workers     # a folder that all nodes can reach

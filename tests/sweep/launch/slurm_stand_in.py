"""sbatch, squeue and scancel, as far as a sweep uses them and by the rules of Slurm's manual.

The first argument names the command. The site's limits and its queue are files in the folder SLURM_SITE.
"""

import json
import os
import re
import sys
from pathlib import Path

SITE = Path(os.environ["SLURM_SITE"])
POLICY = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"


def queue(cluster="*"):
    return sorted(SITE.glob(f"queue/{cluster}/*"))


def sbatch(script):
    options = dict(re.findall(r"^#SBATCH --([\w-]+)=?(.*)", Path(script).read_text(), flags=re.MULTILINE))
    for variable, option in {
        "SBATCH_PARTITION": "partition",
        "SBATCH_TIMELIMIT": "time",
        "SBATCH_EXPORT": "export",
    }.items():
        if variable in os.environ:
            options[option] = os.environ[variable]
    options["inherited"] = sorted(name for name in os.environ if name.startswith("SLURM_"))
    options["srun"] = re.search(r"^srun .*", Path(script).read_text(), flags=re.MULTILINE)[0].split()
    limits = json.loads((SITE / "limits.json").read_text())
    size = int(re.match(r"0-(\d+)", options["array"])[1]) + 1 if "array" in options else 1
    for rivals in ({"mem", "mem-per-cpu", "mem-per-gpu"}, {"cpus-per-task", "cpus-per-gpu"}):
        if len(rivals & options.keys()) > 1:
            sys.exit(f"sbatch: fatal: {rivals} are mutually exclusive.")
    if int(options["time"]) > limits.get("minutes", 1000):
        sys.exit(f"sbatch: error: QOSMaxWallDurationPerJobLimit\nsbatch: error: Batch job submission failed: {POLICY}")
    if size > limits.get("array", 1001):
        sys.exit("sbatch: error: Batch job submission failed: Invalid job array specification")
    if len(queue()) + size > limits.get("queued", 10_000):
        sys.exit(f"sbatch: error: QOSMaxSubmitJobPerUserLimit\nsbatch: error: Batch job submission failed: {POLICY}")
    number = 100 + len(list(SITE.glob("accepted-*")))
    (SITE / f"accepted-{number}").write_text(json.dumps(options))
    cluster = options.get("clusters", "home").split(",")[-1]
    (SITE / "queue" / cluster).mkdir(parents=True, exist_ok=True)
    for job in [f"{number}_{task}" for task in range(size)] if "array" in options else [str(number)]:
        (SITE / "queue" / cluster / job).write_text(limits.get("reason", "Priority"))
    print(f"Submitted batch job {number}" + (f" on cluster {cluster}" if "clusters" in options else ""))


def named_clusters(arguments):
    return next((item.partition("=")[2].split(",") for item in arguments if item.startswith("--clusters=")), [])


def squeue(*arguments):
    for cluster in named_clusters(arguments) or ["home"]:
        if named_clusters(arguments):
            print(f"CLUSTER: {cluster}")
        jobs = [] if "SQUEUE_PARTITION" in os.environ else queue(cluster)
        print("JOBID REASON", *(f"{job.name} {job.read_text()}" for job in jobs), sep="\n")


def scancel(*arguments):
    (cluster,) = named_clusters(arguments) or ["home"]
    for job in queue(cluster):
        if job.name in arguments:
            job.unlink()


{"sbatch": sbatch, "squeue": squeue, "scancel": scancel}[sys.argv[1]](*sys.argv[2:])

#!/bin/bash
#SBATCH --job-name=XXXnameXXX
#SBATCH --partition=XXXqueueXXX
#SBATCH --nodes=1
#SBATCH --ntasks=XXXmpinodesXXX
#SBATCH --cpus-per-task=XXXthreadsXXX
#SBATCH --output=XXXoutfileXXX
#SBATCH --error=XXXerrfileXXX
#SBATCH --open-mode=append
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
##SBATCH --gres=gpu:4
##SBATCH --mem-per-cpu=4G
#
# A queue template for Slurm. RELION fills in the words between triple X; docs/clusters.md says how
# to do without it. A firn refinement that is preempted, loses a node or nears the time limit goes
# back to the queue and resumes from its newest checkpoint. Other programs simply run.

# --gres counts the GPUs of each node. For more GPUs than a node has, raise --nodes and give
# --ntasks-per-node too, so that every node has a follower for each of its GPUs.

# Load the modules that firn was built with here.

launcher=(mpirun --bind-to none -n XXXmpinodesXXX)
# Or the following. From Slurm 22.05 on, srun may not inherit --cpus-per-task.
# launcher=(srun --mpi=pmix --kill-on-bad-exit --cpus-per-task=XXXthreadsXXX)
restart_limit=20 # ends a job whose iterations outlast the time limit
restarts=${SLURM_RESTART_COUNT:-0}

# Whether Slurm is stopping this run in order to start it again.
is_requeued() {
    [[ $(scontrol show job "$SLURM_JOB_ID") =~ Restarts=([0-9]+) ]] && ((BASH_REMATCH[1] > restarts))
}

run() {
    local words=("$@") control='' pid status out_of_time=''
    [[ $1 == *_mpi ]] && words=("${launcher[@]}" "$@")
    if [[ $(basename "$(realpath "$(command -v "$1")")") != firn_refine* ]]; then
        trap '' USR1
        "${words[@]}"
        return
    fi
    while (($#)); do
        [[ $1 == --pipeline_control ]] && control=$2
        shift
    done
    ((restarts > 0)) && words+=(--resume)

    # RELION would take a marker for the end of the job, so firn leaves none after a signal.
    FIRN_RESTARTABLE=1 "${words[@]}" &
    pid=$!
    trap 'out_of_time=yes; kill "$pid"' USR1
    trap 'kill "$pid" 2>/dev/null' TERM
    while kill -0 "$pid" 2>/dev/null; do wait "$pid"; done # a trap ends a wait early
    wait "$pid"
    status=$?
    trap '' USR1
    ((status == 0)) && trap - TERM && return
    trap '' TERM

    if [[ $out_of_time ]] && ((restarts < restart_limit)); then
        scontrol requeue "$SLURM_JOB_ID" && return "$status"
    elif is_requeued; then
        rm -f "${control}RELION_JOB_EXIT_FAILURE" # the ranks that outlived a lost node left it
        return "$status"
    fi
    if [[ $control && ! -e ${control}RELION_JOB_EXIT_FAILURE ]]; then
        touch "${control}RELION_JOB_EXIT_ABORTED"
    fi
    return "$status"
}

# RELION's command may have several lines, as for an initial model. Each needs the one before it.
step() {
    run "$@" || exit
}
set -e
step XXXcommandXXX

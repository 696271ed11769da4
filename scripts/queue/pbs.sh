#!/bin/bash
#PBS -N firn
#PBS -q XXXqueueXXX
#PBS -l select=XXXmpinodesXXX:ncpus=XXXthreadsXXX:mpiprocs=1
#PBS -l walltime=24:00:00
#PBS -r y
#PBS -j oe
#PBS -V
#
# A queue template for PBS Professional and OpenPBS; add :ngpus=1 to the select line for GPUs.
# RELION fills in the words between triple X; docs/clusters.md says how to do without it. A firn
# refinement that PBS reruns resumes from its newest checkpoint, and one that nears the time limit
# submits this script again. Other programs simply run.

# Load the modules that firn was built with here.

launcher=(mpirun --bind-to none -n XXXmpinodesXXX)
run_seconds=$((24 * 3600 - 120)) # a little less than the walltime above; PBS gives no notice
restart_limit=20                 # ends a job whose iterations outlast the time limit
restarts=${FIRN_RESTARTS:-0}

cd "$PBS_O_WORKDIR" || exit
exec >>"XXXoutfileXXX" 2>>"XXXerrfileXXX"

run() {
    local words=("$@") control='' status
    [[ $1 == *_mpi ]] && words=("${launcher[@]}" "$@")
    if [[ $(basename "$(realpath "$(command -v "$1")")") != firn_refine* ]]; then
        "${words[@]}"
        return
    fi
    while (($#)); do
        [[ $1 == --pipeline_control ]] && control=$2
        shift
    done
    # A rerun has the job's old number.
    local started="Started job $PBS_JOBID"
    if ((restarts > 0)) || grep -qxF "$started" "XXXoutfileXXX"; then
        words+=(--resume)
    fi
    echo "$started"

    timeout --foreground "$run_seconds" "${words[@]}"
    status=$?
    if ((status == 124 && restarts < restart_limit)) &&
        qsub -v "FIRN_RESTARTS=$((restarts + 1))" "$0"; then
        # RELION would take the marker for the end of the job.
        rm -f "${control}RELION_JOB_EXIT_ABORTED"
    elif ((status == 124)) && [[ $control && ! -e ${control}RELION_JOB_EXIT_FAILURE ]]; then
        touch "${control}RELION_JOB_EXIT_ABORTED" # RELION itself leaves none
    fi
    return "$status"
}

# RELION's command may have several lines, as for an initial model. Each needs the one before it.
step() {
    run "$@" || exit
}
set -e
step XXXcommandXXX

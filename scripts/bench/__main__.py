"""Makes test data, runs firn and any RELION beside it, and prints time, memory and accuracy.

examples:
  scripts/benchmark
  scripts/benchmark cpu-class3d cpu-refine --peer /opt/relion/bin
  scripts/benchmark gpu-refine --firn 'mpirun -n 3 firn_refine_mpi --gpu 0:0 --j 4'

The exit status is 1 if a job fails or the accuracy rule is broken."""

import argparse
import os
import shlex
import sys
from pathlib import Path
from statistics import mean

from .accuracy import RECORDED, breaches
from .bodies import BODY_WORKLOADS, prepare_bodies, run_bodies
from .companions import JOBS, time_companion
from .datasets import BenchmarkError, check_sources, prepare
from .experiments import Experiment
from .initial_model import SEEDS, make_model, refine_from, trial_breaches
from .jobs import firn_command, peer_command, run_job, split_command
from .layouts import time_layouts
from .projection import measure_and_project
from .report import append_json, print_ratio, print_table, say
from .score import Figures
from .star_timing import time_star
from .variability import ANALYSES, analyse
from .workloads import WORKLOADS, Workload

NAMES = [*WORKLOADS, *ANALYSES, *BODY_WORKLOADS, "companions", "star", "threads"]
USUAL = ["cpu-class3d", "cpu-refine", "star"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/benchmark",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "workloads",
        nargs="*",
        default=USUAL,
        metavar="WORKLOAD",
        help=f"of {', '.join(NAMES)} (default: {' '.join(USUAL)})",
    )
    add(
        "--peer", help="the folder of RELION's programs, or a whole command with its resource flags"
    )
    add("--firn", metavar="COMMAND", help="in place of 'firn_refine --j THREADS [--gpu]'")
    add(
        "--data",
        type=Path,
        metavar="FOLDER",
        help="atomic models and real particles (default: built-in specimens)",
    )
    add(
        "--work",
        type=Path,
        required=True,
        metavar="FOLDER",
        help="keeps data and jobs (default: build/benchmark)",
    )
    add("--scale", type=float, default=1, help="multiplies the number of simulated particles")
    add(
        "--seeds",
        type=int,
        nargs="+",
        metavar="N",
        help="figures are the mean over these (default: 1); "
        "each makes an initial model (default: 1 to 5)",
    )
    add(
        "--starts",
        type=int,
        nargs="+",
        metavar="N",
        help="the job's own seeds, each run on every data set (default: the data's seed)",
    )
    add(
        "--threads",
        type=int,
        default=len(os.sched_getaffinity(0)),
        help="cores to use (default: all)",
    )
    add(
        "--thread-counts",
        type=int,
        nargs="+",
        metavar="N",
        help="for 'threads' (default: 1, 2, 4, ... THREADS)",
    )
    add(
        "--companions",
        nargs="+",
        choices=JOBS,
        metavar="JOB",
        help=f"for 'companions': of {', '.join(JOBS)} (default: all)",
    )
    add("--layouts", action="store_true", help="times each workload on several followers instead")
    add("--projection", action="store_true", help="projects each workload to many GPUs instead")
    add("--json", type=Path, metavar="FILE", help="appends a line with the figures of each run")
    args = parser.parse_args()
    for name in args.workloads:
        if name not in NAMES:
            parser.error(f"there is no workload '{name}'; choose from {', '.join(NAMES)}")
    counts = [args.threads, *(args.seeds or []), *(args.starts or []), *(args.thread_counts or [])]
    if not args.scale > 0 or min(counts) < 1:
        parser.error("the scale, seeds and numbers of threads must be positive")
    return args


def announce(name: str, workload: Workload, args: argparse.Namespace) -> None:
    data = workload.data
    check_sources(data, args.data)
    if isinstance(data.specimen, Experiment):
        kind = f"experimental {data.specimen.credit}"
    elif args.data:
        kind = f"simulated from {data.specimen.model}"
    else:
        kind = "simulated from a built-in specimen, since --data is not given"
    say(f"\n{name}: {data.particles:,} particles of box {data.box}, {kind}")


def measure(
    name: str, workload: Workload, label: str, command: list[str], args: argparse.Namespace
) -> Figures:
    """The mean figures over the seeds and starts."""
    say(f"  {label}: {shlex.join(command)}")
    runs = []
    for seed in args.seeds or [1]:
        folder = prepare(workload.data, args.data, args.work, seed)
        job = folder / f"job-{label.replace(' ', '-')}"
        for start in args.starts or [seed]:
            runs.append(run_job(command, workload, job, start))
            append_json(
                args.json, runs[-1], workload=name, data=folder.name, program=shlex.join(command)
            )
    return {k: mean(run[k] for run in runs) for k in runs[0] if all(k in run for run in runs)}


def commands_for(workload: Workload, args: argparse.Namespace) -> dict[str, list[str]]:
    commands = {
        "firn": split_command(args.firn) if args.firn else firn_command(workload, args.threads)
    }
    if args.peer:
        commands["peer"] = peer_command(args.peer, workload, args.threads)
    return commands


def compare(name: str, args: argparse.Namespace) -> bool:
    """Runs one workload. False if the accuracy rule is broken."""
    workload = WORKLOADS[name].scaled(args.scale)
    announce(name, workload, args)
    commands = commands_for(workload, args)
    columns = {
        label: measure(name, workload, label, command, args) for label, command in commands.items()
    }

    firn, peer = columns["firn"], columns.get("peer")
    if not peer and args.data and name in RECORDED and workload == WORKLOADS[name]:
        peer = columns["RELION 5.0.1, recorded"] = RECORDED[name]
    print_table(columns)
    if not peer:
        say("  The accuracy rule was not judged: these data need --peer.")
        return True
    if args.peer:
        print_ratio(firn, peer)
    if any(Path(word).name.startswith("firn_") for word in commands.get("peer", [])):
        faults = breaches(firn, peer, 1.01 if workload.data.simulated else 1.03)
    else:
        faults = breaches(firn, peer)
    say(
        "\n    ".join(["  The accuracy rule is BROKEN:", *faults])
        if faults
        else "  The accuracy rule holds."
    )
    return not faults


def try_initial_models(name: str, args: argparse.Namespace) -> bool:
    """All seeds share one data set. The first seed's model is refined, however good it is."""
    workload = WORKLOADS[name].scaled(args.scale)
    announce(name, workload, args)
    command = split_command(args.firn) if args.firn else firn_command(workload, args.threads)
    say(f"  firn: {shlex.join(command)}")
    folder, seeds = prepare(workload.data, args.data, args.work, 1), args.seeds or SEEDS
    columns = {
        f"seed {s}": make_model(command, workload, folder / f"job-model-{s}", s) for s in seeds
    }
    models = list(columns.values())
    print_table(columns)
    say(f"  Auto-refinement from the model of seed {seeds[0]}, and from the true map:")
    starts = {"model": f"job-model-{seeds[0]}/initial_model.mrc", "truth": "truth_1.mrc"}
    refined = {
        label: refine_from(command, workload, start, folder / f"job-from-{label}", seeds[0])
        for label, start in starts.items()
    }
    print_table(refined)
    for label, figures in (columns | refined).items():
        append_json(args.json, figures, workload=name, data=folder.name, job=label)
    faults = trial_breaches(models, refined["model"], refined["truth"])
    say(
        "\n    ".join(["  The trial has FAILED:", *faults]) if faults else "  The trial has passed."
    )
    return not faults


def compare_bodies(name: str, args: argparse.Namespace) -> None:
    bodies = BODY_WORKLOADS[name].scaled(args.scale)
    workload = bodies.consensus
    announce(name, workload, args)
    folder = prepare(workload.data, args.data, args.work, (args.seeds or [1])[0])
    consensus = prepare_bodies(bodies, args.data, folder, args.threads)
    columns = {}
    for label, command in commands_for(workload, args).items():
        say(f"  {label}: {shlex.join(command)}")
        is_relion = not any(Path(word).name.startswith("firn_") for word in command)
        job = folder / f"job-bodies-{label}"
        columns[label] = run_bodies(command, bodies, consensus, job, is_relion)
        append_json(
            args.json, columns[label], workload=name, data=folder.name, program=shlex.join(command)
        )
    print_table(columns)
    if args.peer:
        print_ratio(columns["firn"], columns["peer"])


def scale_threads(args: argparse.Namespace) -> None:
    """cpu-class3d on more and more threads, with enough particles to fill them all."""
    powers = [2**i for i in range(args.threads.bit_length())]
    counts = sorted(set(args.thread_counts or [*powers, args.threads]))
    workload = WORKLOADS["cpu-class3d"].scaled(args.scale * max(1, counts[-1] / 4))
    announce("threads", workload, args)
    columns = {
        f"j {count}": measure(
            "threads", workload, f"j {count}", firn_command(workload, count), args
        )
        for count in counts
    }
    for figures in columns.values():
        figures["speed_up"] = columns[f"j {counts[0]}"]["seconds"] / figures["seconds"]
    print_table(columns)


def run_variability(name: str, args: argparse.Namespace) -> None:
    analysis = ANALYSES[name]
    workload = analysis.workload.scaled(args.scale)
    announce(name, workload, args)
    refine = split_command(args.firn) if args.firn else firn_command(workload, args.threads)
    program = firn_command(workload, args.threads, "firn_variability")
    columns = {}
    for seed in args.seeds or [1]:
        folder = prepare(workload.data, args.data, args.work, seed)
        figures = columns[f"seed {seed}"] = analyse(analysis, refine, program, folder, seed)
        append_json(args.json, figures, workload=name, data=folder.name)
    print_table(columns)


def scale_ranks(name: str, args: argparse.Namespace) -> None:
    workload = WORKLOADS[name].scaled(args.scale)
    announce(name, workload, args)
    folder = prepare(workload.data, args.data, args.work, 1)
    for asked, measurement in (args.layouts, time_layouts), (args.projection, measure_and_project):
        columns = measurement(workload, folder, args.threads) if asked else {}
        for label, figures in columns.items():
            append_json(args.json, figures, workload=name, data=folder.name, layout=label)
        if asked:
            print_table(columns)
    if args.projection:
        say("  That is a projection of all iterations, for a million particles.")


def run_star(args: argparse.Namespace) -> None:
    say("\nstar: a refined particle file of 26 columns, on one thread")
    figures = time_star(args.work, args.scale)
    append_json(args.json, figures, workload="star")
    print_table({"firn": figures})


def run_companions(args: argparse.Namespace) -> None:
    if args.peer and not Path(args.peer).is_dir():
        raise BenchmarkError("for 'companions', --peer must be the folder of RELION's programs")
    for name in args.companions or JOBS:
        say(f"\ncompanions: {name}")
        peer = Path(args.peer) if args.peer else None
        columns = time_companion(name, args.work, peer, args.threads, args.scale)
        for label, figures in columns.items():
            append_json(args.json, figures, workload="companions", job=name, program=label)
        print_table(columns)
        if peer:
            print_ratio(columns["firn"], columns["peer"])


def main() -> int:
    args = parse_arguments()
    passed = True
    for name in args.workloads:
        try:
            if name == "star":
                run_star(args)
            elif name == "companions":
                run_companions(args)
            elif name in ANALYSES:
                run_variability(name, args)
            elif name in BODY_WORKLOADS:
                compare_bodies(name, args)
            elif name == "threads":
                scale_threads(args)
            elif args.layouts or args.projection:
                scale_ranks(name, args)
            elif WORKLOADS[name].makes_initial_model:
                passed &= try_initial_models(name, args)
            else:
                passed &= compare(name, args)
        except (BenchmarkError, OSError) as error:
            print(f"ERROR: {error}", file=sys.stderr)
            passed = False
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())

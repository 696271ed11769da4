"""Tables for the reader, and lines of JSON for other programs."""

import json
from pathlib import Path

from .score import Figures

# Figure -> heading and format, in the order of printing.
ROWS = {
    "particles": ("Particles", ",.0f"),
    "file_MB": ("File, MB", ".0f"),
    "read_s": ("Reading, s", ".2f"),
    "read_cpu_s": ("Reading, CPU s", ".2f"),
    "write_s": ("Writing and flushing, s", ".2f"),
    "write_cpu_s": ("Writing, CPU s", ".2f"),
    "table_MiB": ("Memory for both, MiB", ".0f"),
    "load_s": ("Loading for a refinement, s", ".2f"),
    "load_cpu_s": ("Loading, CPU s", ".2f"),
    "load_MiB": ("Memory for loading, MiB", ".0f"),
    "expectation_s": ("Expectation, s", ".2f"),
    "serial_s": ("References and maps, s", ".2f"),
    "sums_s": ("Adding the sums, s", ".2f"),
    "maps_s": ("Sending the maps, s", ".2f"),
    "barriers_s": ("Small exchanges, s", ".2f"),
    "seconds": ("Time, s", ".2f"),
    "speed_up": ("Speed-up", ".2f"),
    "cpu_seconds": ("CPU time, s", ".1f"),
    "largest_process_MiB": ("Largest process, MiB", ".0f"),
    "iterations": ("Iterations", ".3g"),
    "median_angle_error_deg": ("Median angle error, deg", ".2f"),
    "median_origin_error_A": ("Median origin error, A", ".2f"),
    "classes_used": ("Classes with particles", ".3g"),
    "view_spread_deg": ("View spread, deg", ".1f"),
    "average_correlation": ("Averages against the truth", ".3f"),
    "right_class": ("Right class", ".1%"),
    "mean_recall": ("Mean recall of the states", ".1%"),
    "classes_of_states": ("Classes of states", ".3g"),
    "empty_set_aside": ("Empty images set aside", ".1%"),
    "states_found": ("States found", ".3g"),
    "right_polarity": ("Right polarity", ".1%"),
    "twist_deg": ("Twist, deg", ".3f"),
    "rise_A": ("Rise, A", ".3f"),
    "resolution_to_truth_A": ("Resolution to the truth, A", ".2f"),
    "reported_resolution_A": ("Reported resolution, A", ".2f"),
    "body_2_to_truth_A": ("Body 2 to the truth, A", ".2f"),
    "consensus_to_truth_A": ("Consensus in that mask, A", ".2f"),
    "body_2_mean_FSC": ("Body 2, mean FSC", ".4f"),
    "consensus_mean_FSC": ("Consensus, mean FSC", ".4f"),
    "component_1_with_angle": ("Component 1 with the angle", ".3f"),
    "component_1_between_states": ("Its variance between states", ".1%"),
    "components_that_repeat": ("Components that repeat", ".3g"),
    "analysis_seconds": ("Analysis of motions, s", ".2f"),
    "half_set_resolution_A": ("Last half sets, A", ".2f"),
}


def say(text: str) -> None:
    print(text, flush=True)


def print_table(columns: dict[str, Figures]) -> None:
    width = 3 + max(10, *map(len, columns))
    say(" " * 30 + "".join(name.rjust(width) for name in columns))
    for figure, (heading, style) in ROWS.items():
        cells = [format(c[figure], style) if figure in c else "" for c in columns.values()]
        if any(cells):
            say((f"  {heading:28}" + "".join(cell.rjust(width) for cell in cells)).rstrip())


def print_ratio(firn: Figures, peer: Figures) -> None:
    say(f"  firn is {peer['seconds'] / firn['seconds']:.1f} times as fast as the peer.")


def append_json(path: Path | None, figures: Figures, **context: object) -> None:
    if path:
        with path.open("a") as file:
            print(json.dumps(context | {k: round(v, 3) for k, v in figures.items()}), file=file)

"""The accuracy rule: how far firn's figures may lie from RELION's on the same data and flags."""

from math import floor, inf, nan

from .score import Figures

Limits = dict[str, tuple[float, float]]

# RELION 5.0.1, one run each with seed 1, on the specimens of --data: its accelerated CPU build, and
# its CUDA build on an H200. They stand in when no peer is run.
RECORDED: dict[str, Figures] = {
    "real-refine": {
        "iterations": 16,
        "median_angle_error_deg": 1.42,
        "resolution_to_truth_A": 8.137,
        "reported_resolution_A": 7.308,
    },
    "cpu-class2d": {"iterations": 10, "classes_used": 12, "view_spread_deg": 63.807},
    "cpu-class3d": {
        "iterations": 10,
        "median_angle_error_deg": 5.303,
        "median_origin_error_A": 2.818,
        "right_class": 0.761,
        "resolution_to_truth_A": 23.507,
        "reported_resolution_A": 25.6,
    },
    "cpu-refine": {
        "iterations": 18,
        "median_angle_error_deg": 0.45,
        "median_origin_error_A": 0.302,
        "resolution_to_truth_A": 5.6,
        "reported_resolution_A": 5.719,
    },
    # The tubes' polarity stays at chance.
    "cpu-tube": {
        "iterations": 12,
        "median_angle_error_deg": 3.409,
        "right_class": 0.812,
        "reported_resolution_A": 28.444,
    },
    "cpu-filament": {
        "iterations": 14,
        "median_angle_error_deg": 0.573,
        "right_polarity": 0.999,
        "reported_resolution_A": 11.034,
        "twist_deg": 65.909,
        "rise_A": 14.055,
    },
    "gpu-class3d": {
        "iterations": 12,
        "median_angle_error_deg": 4.736,
        "median_origin_error_A": 1.175,
        "right_class": 0.691,
        "resolution_to_truth_A": 17.794,
        "reported_resolution_A": 18.286,
    },
    # Stopped unfinished in iteration 18; the half sets had stayed at this since iteration 13.
    "gpu-refine": {"half_set_resolution_A": 6.62},
}


def limits_from(peer: Figures, coarser: float = 1.05) -> Limits:
    """The resolution to the truth may be `coarser` times the peer's."""
    if "half_set_resolution_A" in peer and "reported_resolution_A" not in peer:
        # Of an unfinished run, only the half sets are known.
        coarsest = floor(10.5 * peer["half_set_resolution_A"]) / 10  # 5% more, down to 0.1 A
        return {"half_set_resolution_A": (0, coarsest), "resolution_to_truth_A": (0, coarsest)}
    limits: Limits = {}
    if reported := peer.get("reported_resolution_A"):
        limits["reported_resolution_A"] = (0.85 * reported, 1.15 * reported)
    if "resolution_to_truth_A" in peer:
        limits["resolution_to_truth_A"] = (0, coarser * peer["resolution_to_truth_A"])
    for error in ("median_angle_error_deg", "median_origin_error_A", "view_spread_deg"):
        if error in peer:
            limits[error] = (0, 1.15 * peer[error])
    for share in ("right_class", "right_polarity"):
        if share in peer:
            limits[share] = (peer[share] - 0.05, inf)
    for parameter in ("twist_deg", "rise_A"):
        if parameter in peer:
            limits[parameter] = (peer[parameter] - 0.15, peer[parameter] + 0.15)
    return limits


def breaches(figures: Figures, peer: Figures, coarser: float = 1.05) -> list[str]:
    """A phrase for each figure that is outside its limits, or missing."""
    phrases = []
    for name, (low, high) in limits_from(peer, coarser).items():
        value = figures.get(name, nan)
        if not low <= value <= high:
            limit = f"at least {low:.3f}" if value < low else f"at most {high:.3f}"
            phrases.append(f"{name} is {value:.3f}, and must be {limit}")
    return phrases

"""The benchmark judges firn, so its own judgement is tested."""

import json
import pickle
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bench.accuracy import RECORDED, breaches
from bench.alignment import aligned, average_correlation
from bench.datasets import make
from bench.formats import read_mrc, read_star, write_star
from bench.initial_model import trial_breaches
from bench.projection import Job, Routes, project, read_iterations
from bench.regularisation import TRIALS
from bench.score import angular_errors, helical_figures, score, sorting_figures
from bench.workloads import WORKLOADS

BENCHMARK = Path(__file__).parents[2] / "scripts" / "benchmark"


def benchmark(work, *arguments):
    return subprocess.run([BENCHMARK, *arguments, "--work", work], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("figure", "allowed", "too_far"),
    [
        ("median_angle_error_deg", 6.09, 6.11),
        ("median_origin_error_A", 3.24, 3.25),
        ("right_class", 0.712, 0.710),
        ("resolution_to_truth_A", 24.68, 24.69),
        ("reported_resolution_A", 29.43, 29.45),
        ("reported_resolution_A", 21.77, 21.75),
        ("resolution_to_truth_A", 1, float("nan")),
    ],
)
def test_the_accuracy_rule_has_its_limits(figure, allowed, too_far):
    peer = RECORDED["cpu-class3d"]
    assert breaches(peer | {figure: allowed}, peer) == []
    (breach,) = breaches(peer | {figure: too_far}, peer)
    assert figure in breach


@pytest.mark.parametrize(
    ("figure", "allowed", "too_far"),
    [("right_polarity", 0.95, 0.948), ("twist_deg", 66.05, 66.07), ("rise_A", 13.91, 13.9)],
)
def test_the_rule_for_helices_has_its_limits(figure, allowed, too_far):
    peer = RECORDED["cpu-filament"]
    assert breaches(peer | {figure: allowed}, peer) == []
    (breach,) = breaches(peer | {figure: too_far}, peer)
    assert figure in breach


LOG = """ Coarse grid: image sizes: coarse= 24 fine= 200 current= 200
 Time 1: all=1.5 references=0.1 coarse=0.5 fine=0.6 maximise=0.2 write_wait=0.1
 Work 1: coarse.products=2e+09 search_setup.seconds=0.1
"""


def test_a_projection_divides_only_the_work_on_particles():
    job = Job(100_000, 256, 4, False, read_iterations(LOG, False))
    sized = {"pack_s": 0.01, "add_s": 0, "sums_s": 0.07, "fsc_s": 0}
    timings = {200: sized, 0: {"maps_s": 0.3, "unpacking_s": 0.1, "batches_s": 0, "barrier_s": 0}}
    columns = project(job, Routes(timings, timings, timings))
    assert columns["1 GPU"]["seconds"] == pytest.approx(10 + 0.1 + 0.1 + 0.2)
    sums, serial = 4 * 0.01 + 0.08, 0.1 + 0.1 + 0.2 / 4
    assert columns["64 GPUs"]["seconds"] == pytest.approx(10 / 64 + serial + sums + 0.3)


def test_the_view_spread_has_its_limit():
    peer = RECORDED["cpu-class2d"]
    assert breaches({"view_spread_deg": 73.3}, peer) == []
    assert len(breaches({"view_spread_deg": 73.4}, peer)) == 1


def test_a_helix_is_scored_by_its_axis_and_polarity():
    names = ("rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi")
    truth = dict(zip(names, np.array([[10.0, 90, 20]] * 3).T, strict=True))
    found = dict(zip(names, np.array([[77.0, 90, 22], [0, 92, 200], [5, 90, 18]]).T, strict=True))
    assert helical_figures(found, truth) == pytest.approx(
        {"median_angle_error_deg": 2, "right_polarity": 2 / 3}
    )


def test_an_unfinished_peer_still_limits_both_resolutions():
    names = ("half_set_resolution_A", "resolution_to_truth_A")
    assert breaches(dict.fromkeys(names, 6.9), RECORDED["gpu-refine"]) == []
    assert len(breaches(dict.fromkeys(names, 6.91), RECORDED["gpu-refine"])) == 2


def test_angle_errors_allow_for_symmetry():
    truth = {"rlnAngleRot": [10.0], "rlnAngleTilt": [70.0], "rlnAnglePsi": [-20.0]}
    found = truth | {"rlnAngleRot": [10 + 360 / 7 + 3]}
    found, truth = ({k: np.array(v) for k, v in table.items()} for table in (found, truth))
    assert angular_errors(found, truth, "D7") == pytest.approx([3])
    assert angular_errors(found, truth, "C1") == pytest.approx([360 / 7 + 3])


def test_the_truth_scores_perfectly_in_any_order_of_rows_and_classes(tmp_path):
    data = replace(WORKLOADS["cpu-class3d"].data, particles=60, box=32, angpix=12, empty=0.2)
    make(data, None, tmp_path, 1)
    job = tmp_path / "job"
    job.mkdir()
    rows = {k: v[::-1] for k, v in read_star(tmp_path / "truth.star")["particles"].items()}
    rows["rlnClassNumber"] = rows["rlnClassNumber"].astype(int) % 3 + 1
    write_star(job / "run_it010_data.star", {"particles": rows})
    (job / "run_it010_model.star").write_text("data_model_general\n_rlnCurrentResolution 30\n")
    for state in (1, 2, 3):
        shutil.copy(tmp_path / f"truth_{state}.mrc", job / f"run_it010_class00{state % 3 + 1}.mrc")
    assert score(data, tmp_path, job) == {
        "iterations": 10,
        "median_angle_error_deg": pytest.approx(0, abs=1e-4),
        "median_origin_error_A": 0,
        "right_class": 1,
        "resolution_to_truth_A": 2 * data.angpix,
        "reported_resolution_A": 30,
    }


@pytest.fixture(scope="module")
def true_map(tmp_path_factory):
    folder = tmp_path_factory.mktemp("truth")
    make(replace(WORKLOADS["cpu-initial"].data, particles=4, box=32, angpix=12), None, folder, 1)
    return read_mrc(folder / "truth_1.mrc")


def test_a_map_is_aligned_in_either_hand(true_map):
    mirrored = np.roll(true_map.transpose(1, 0, 2), (1, -2), (0, 2))
    assert np.corrcoef(mirrored.ravel(), true_map.ravel())[0, 1] < 0.7
    assert np.corrcoef(aligned(mirrored, true_map).ravel(), true_map.ravel())[0, 1] > 0.98


def test_an_average_is_scored_by_its_members_views(true_map):
    """The particles are the view along z at psi 120, and the average is that view at psi 90."""
    truth = {"rlnAngleRot": [0.0], "rlnAngleTilt": [0.0], "rlnAnglePsi": [120.0]}
    truth = {k: np.array(v) for k, v in (truth | {"rlnClassNumber": [1]}).items()}
    average = np.roll(np.rot90(true_map.sum(0)), 2, 1)[None]

    def score_at(psi):
        found = truth | {"rlnAnglePsi": np.array([psi])}
        return average_correlation(average, found, truth, [true_map], 13)

    assert score_at(30.0) > 0.99
    assert score_at(-150.0) < 0.95


def test_the_trial_of_initial_models_has_its_limits():
    def figures(*resolutions):
        return [{"resolution_to_truth_A": resolution} for resolution in resolutions]

    assert not trial_breaches(figures(30, 20, 20, 20, 90), *figures(12.5, 12))
    assert len(trial_breaches(figures(31, 20, 20, 20, 90), *figures(12.7, 12))) == 2


def test_a_small_run_reports_its_figures(tmp_path):
    log = tmp_path / "figures.jsonl"
    options = ("--scale", "0.03", "--threads", "1", "--starts", "1", "2", "--json", log)
    result = benchmark(tmp_path, "cpu-class3d", "star", *options)
    assert result.returncode == 0, result.stderr
    assert "built-in specimen" in result.stdout
    assert "not judged" in result.stdout
    job, again, star = map(json.loads, log.read_text().splitlines())
    assert again["data"] == job["data"]
    assert again["median_angle_error_deg"] != job["median_angle_error_deg"]
    assert job["iterations"] == 10
    assert job["median_angle_error_deg"] < 45  # 27 particles give 23; random poses give 130
    assert star["particles"] == 30000


def test_a_failed_job_and_missing_data_are_errors(tmp_path):
    arguments = (
        "real-refine",
        "cpu-class3d",
        "--scale",
        "0.01",
        "--firn",
        "firn_refine --nonsense",
    )
    result = benchmark(tmp_path, *arguments)
    assert result.returncode == 1
    assert "EMPIAR-10204" in result.stderr
    assert "unknown option --nonsense" in result.stderr
    assert "Traceback" not in result.stderr


def test_companions_are_timed_beside_their_twins(tmp_path):
    twin = shutil.which("relion_star_handler")
    peer = ["--peer", Path(twin).parent] if twin else []
    words = ["--companions", "preprocess", "star_handler", "--json", tmp_path / "runs.jsonl"]
    run = benchmark(tmp_path, "companions", "--scale", "0.01", "--threads", "1", *words, *peer)
    assert run.returncode == 0, run.stderr
    records = [json.loads(line) for line in (tmp_path / "runs.jsonl").read_text().splitlines()]
    assert [record["job"] for record in records if record["program"] == "firn"] == words[1:3]
    assert run.stdout.count("times as fast as the peer") == len(records) - 2 == len(peer)


def test_a_state_is_found_if_its_classes_hold_half_of_it():
    data = replace(WORKLOADS["cpu-states"].data, states=3)
    states = {"rlnClassNumber": np.array([1, 1, 1, 1, 2, 2, 2, 3, 0, 0])}
    classes = {"rlnClassNumber": np.array([1, 1, 4, 4, 2, 2, 1, 2, 3, 3])}
    assert sorting_figures(classes, states, data) == pytest.approx(
        {"states_found": 2, "right_class": 6 / 8, "mean_recall": (1 + 2 / 3 + 0) / 3}
        | {"classes_used": 4, "classes_of_states": 3, "empty_set_aside": 1}
    )


def test_all_data_can_be_sent_to_the_process_that_scores():
    for workload in [*WORKLOADS.values(), *(trial.workload for trial in TRIALS.values())]:
        assert pickle.loads(pickle.dumps(workload.data)).specimen == workload.data.specimen

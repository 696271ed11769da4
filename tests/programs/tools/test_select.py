"""firn_select, on classes that are drawn here and on a real classification."""

import numpy as np
import pytest

from support import jobs, mrc, star, tables

BOX = 40


def select(folder, *words):
    return tables.edit(folder, *words, program="firn_select")


def refuse(folder, words, *phrases):
    tables.assert_refused(folder, [*words, "--o", "o.star"], *phrases, program="firn_select")


def kept_classes(folder, *words):
    return sorted(set(select(folder, *words)["particles"].integers("ClassNumber")))


@pytest.fixture
def rows(tmp_path):
    """Sixty particles in five classes, with a probability and a component."""
    columns = tables.particles(60, 1) | {
        "MaxValueProbDistribution": list(np.linspace(0, 1, 60)),
        "firnComponent2": ["nan", *np.linspace(-3, 3, 59)],
    }
    path = tmp_path / "a.star"
    star.write(path, {"optics": tables.optics(), "particles": columns})
    path.write_text(path.read_text().replace("_rlnfirn", "_firn"))
    return star.read(path)["particles"]


@pytest.mark.parametrize(
    ("words", "rule"),
    [
        (["--classes", "2,4"], lambda k, p, c: (k == 2) | (k == 4)),
        (["--classes", "5, 1-2 2,"], lambda k, p, c: (k <= 2) | (k == 5)),
        (["--largest"], lambda k, p, c: k == np.bincount(k).argmax()),
        (["--min_probability", 0.7], lambda k, p, c: p >= 0.7),
        (["--component", 2, "--maxval", -1], lambda k, p, c: c <= -1),
        (
            ["--component", 2, "--minval", -2, "--maxval", 1, "--classes", "1-3"],
            lambda k, p, c: (c >= -2) & (c <= 1) & (k <= 3),
        ),
    ],
)
def test_the_rows_that_pass_are_kept_unchanged(tmp_path, rows, words, rule):
    wanted = rule(
        rows.integers("ClassNumber"),
        rows.reals("MaxValueProbDistribution"),
        rows.reals("_firnComponent2"),
    )
    kept = select(tmp_path, "--i", "a.star", *words)
    assert 0 < wanted.sum() < 60 and kept["optics"].row_count == 2
    expected = {label: list(np.array(column)[wanted]) for label, column in rows.items()}
    tables.assert_same(kept["particles"], star.Table(expected))


def test_a_job_without_classes_is_found_by_its_folder_or_root(tmp_path, rows):
    (tmp_path / "a.star").rename(tmp_path / "run_data.star")
    for name in ".", "run":
        assert kept_classes(tmp_path, "--i", name, "--classes", 3) == [3]


def test_the_probability_of_the_class_counts_where_there_is_one(tmp_path, rows):
    path = tmp_path / "a.star"
    path.write_text(path.read_text().replace("Component2", "ClassProbability"))
    kept = select(tmp_path, "--i", "a.star", "--min_probability", 0.9)["particles"]
    assert kept.row_count == (rows.reals("_firnComponent2") >= 0.9).sum()


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ([], "say what to keep"),
        (["--classes", "2,9"], "no particle is in class 9"),
        *((["--classes", bad], "write them as") for bad in ("", "0", "2,x", "3-1", "1-", "2.0")),
        (["--component", 1, "--minval", 0], "firnComponent1"),
        (["--component", 2], "needs --minval or --maxval"),
        (["--component", 2, "--minval", 4], "keeps none of the 60"),
        (["--classes", 1, "--minval", 4], "need --component"),
        (["--classes", 1, "--min_score", 0.2], "needs --auto"),
        (["--auto"], "no *_model.star"),
    ],
)
def test_what_cannot_be_meant_is_refused(tmp_path, rows, words, phrase):
    refuse(tmp_path, ["--i", "a.star", *words], phrase)


def draw(dimensions, *lumps):
    """Each lump is x, y, width and height."""
    *deeper, y, x = np.indices([BOX] * dimensions) - BOX // 2
    depth = sum(axis**2 for axis in deeper)
    return sum(
        h * np.exp(-((x - a) ** 2 + (y - b) ** 2 + depth) / (2 * w * w)) for a, b, w, h in lumps
    )


def write_job(folder, classes, counts, resolutions=None, junk=None):
    """As RELION leaves it, and moved since."""
    stem, planar = folder / "job" / "run_it005", classes[0].ndim == 2
    stem.parent.mkdir()
    names = [
        f"{n}@old/run_it005_classes.mrcs" if planar else f"old/run_it005_class{n:03}.mrc"
        for n in range(1, len(classes) + 1)
    ]
    for name, values in zip(names, classes, strict=True):
        mrc.write(stem.parent / name.split("/")[1], np.array(classes) if planar else values, 4)
    table = {"ReferenceImage": names, "EstimatedResolution": resolutions or [12.0] * len(names)}
    general = {"ReferenceDimensionality": [classes[0].ndim], "PixelSize": [4.0]}
    model = stem.with_name("run_it005_model.star")
    marks = {"firnIsJunk": junk} if junk else {}
    star.write(model, {"model_general": general, "model_classes": table | marks})
    model.write_text(model.read_text().replace("_rlnfirn", "_firn"))
    optimiser = {"optimiser_general": {"ParticleDiameter": [140.0]}}
    star.write(stem.with_name("run_it005_optimiser.star"), optimiser)
    numbers = {"ClassNumber": np.repeat(np.arange(len(counts)) + 1, counts)}
    blocks = {"optics": tables.optics(), "particles": tables.particles(sum(counts), 2) | numbers}
    star.write(stem.with_name("run_it005_data.star"), blocks)


def noise(dimensions, seed, deviation):
    values = np.random.default_rng(seed).normal(size=[BOX // 2] * dimensions)
    return deviation * np.kron(values, np.ones([2] * dimensions))


@pytest.mark.parametrize("dimensions", [2, 3])
def test_each_kind_of_junk_is_dropped_for_its_reason(tmp_path, dimensions):
    body = draw(dimensions, (-4, 0, 3, 1), (4, 1, 3, 1), (0, -5, 2, 1))
    other_view = draw(dimensions, (-2, 3, 3, 1), (3, -3, 3, 1), (4, 4, 2, 1))
    classes = {
        "kept": body + noise(dimensions, 1, 0.02),
        "  kept": other_view + noise(dimensions, 2, 0.02),
        "cluttered background": body + noise(dimensions, 3, 0.13),
        "too little mass": 0.3 * body,
        "too dense": draw(dimensions, (0, 0, 2.5, 4)),
        "runs across the mask": draw(dimensions, *((x, 2, 1.7, 0.5) for x in range(-18, 19, 2))),
        "low resolution": body,
        "marked as junk by the job": body,
    }
    resolutions, junk = [12.0, 15.0, *[12.0] * 4, 30.0, 12.0, 0.0], [0] * 7 + [1, 0]
    counts = [40, 15, 30, 20, 10, 10, 10, 50, 0]
    write_job(tmp_path, [*classes.values(), 0 * body], counts, resolutions, junk)
    done = tables.run(tmp_path, "--i", "job", "--auto", "--o", "o.star", program="firn_select")
    for line, ending in zip(done.stdout.splitlines()[1:], classes, strict=False):
        assert line.endswith(ending), done.stdout
    assert set(star.read(tmp_path / "o.star")["particles"]["ClassNumber"]) == {"1", "2"}
    assert kept_classes(tmp_path, "--i", "job", "--auto", "--min_score", 0) == [*range(1, 8)]
    assert kept_classes(tmp_path, "--i", "job", "--largest") == [1]
    assert kept_classes(tmp_path, "--i", "job", "--largest", "--classes", "2,8") == [8]


def test_a_round_particle_may_have_neighbours(tmp_path):
    def shell(a, b):
        return np.exp(-((np.hypot(*(np.indices([BOX] * 2).T - [20 + b, 20 + a]).T) - 8) ** 2) / 6)

    crowded = shell(-3, 1) + shell(21, 5) + shell(8, -21)
    write_job(tmp_path, [shell(0, 0), crowded, noise(2, 1, 1)], [10, 30, 20])
    assert kept_classes(tmp_path, "--i", "job", "--auto") == [1, 2]


def test_classes_of_noise_are_an_error(tmp_path):
    write_job(tmp_path, [noise(2, seed, 1) for seed in range(6)], [10] * 6)
    refuse(tmp_path, ["--i", "job", "--auto"], "looks like a particle")


def test_any_name_of_the_job_will_do_and_its_files_are_safe(tmp_path):
    maps = [draw(3, (x, 0, 4, 1)) for x in (0, 1, 2)]
    write_job(tmp_path, maps, [5, 9, 7])
    files = [f"job/run_it005_{kind}.star" for kind in ("data", "model", "optimiser")]
    for name in "job", "job/", "job/run", *files:
        words = ["--i", name, "--classes", "1,3", "--largest", "--o_map", "best.mrc"]
        assert kept_classes(tmp_path, *words) == [3]
    np.testing.assert_allclose(mrc.read(tmp_path / "best.mrc"), maps[2], atol=1e-7)
    words = ["--i", "job", "--auto"]
    tables.assert_refused(tmp_path, [*words, "--o", files[0]], "replace", program="firn_select")
    tables.assert_refused(tmp_path, [*words, "--o", files[1]], "replace", program="firn_select")
    refuse(tmp_path, [*words, "--o_map", "job/run_it005_class001.mrc"], "replace class 1")
    refuse(tmp_path, ["--i", "absent", "--auto"], "'absent' is neither")
    (tmp_path / "job/run_it005_class002.mrc").unlink()
    refuse(tmp_path, words, "class 2 is 'old/run_it005_class002.mrc'")


def test_empty_picks_leave_a_real_classification(tmp_path):
    flags = "--particles 160 --box 24 --angpix 4.5 --sym C4 --empty 0.3 --snr 1 --shift 0 --j 1"
    assert tables.run(tmp_path, "--o", ".", *flags.split(), program="firn_simulate").returncode == 0
    flags = (
        "--i particles.star --K 5 --iter 6 --ctf --particle_diameter 88 --flatten_solvent "
        "--zero_mask --offset_range 1 --psi_step 20 --tau2_fudge 2 --random_seed 1"
    )
    jobs.run_firn(tmp_path, "classes", flags.split()).succeeded()
    truth = star.read(tmp_path / "truth.star")["particles"]
    real = set(np.array(truth["ImageName"])[truth.integers("ClassNumber") > 0])
    for name in "classes/", "classes/run_data.star":
        kept = set(select(tmp_path, "--i", name, "--auto")["particles"]["ImageName"])
        assert len(kept & real) > 0.9 * len(real) and len(kept - real) < 5


@pytest.mark.parametrize(
    ("option", "name"), [("--o", "run_data.star"), ("--o_map", "run_it004_class001.mrc")]
)
def test_no_other_file_of_the_job_is_replaced(tmp_path, option, name):
    write_job(tmp_path, [draw(3, (0, 0, 3, 1))], [5])
    (tmp_path / "job" / name).write_text("kept")
    words = {"--i": "job", "--classes": 1, "--o": "o.star", option: f"job/{name}"}
    done = tables.run(tmp_path, *sum(words.items(), ()), program="firn_select")
    assert "would replace a file of the job" in done.stderr
    assert (tmp_path / "job" / name).read_text() == "kept"

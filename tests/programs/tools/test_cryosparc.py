"""Importing cryoSPARC's .cs files, which NumPy writes and reads for these tests."""

import gzip

import numpy as np
import pytest

from support import maps, mrc, star, tables

IMAGES = {
    "uid": ("<u8", [2**63 + 1, 2**63 + 2, 5]),
    "blob/path": ("S12", [b">J1/a.mrc", b"J2/b c.mrc", b"J3/full.mrcs"]),
    "blob/idx": ("<u4", [0, 41, 2]),
    "blob/shape": (("<u4", 2), [(64, 64)] * 3),
    "blob/psize_A": ("<f4", [1.5] * 3),
}
CTF = {
    "ctf/exp_group_id": ("<u4", [9, 4, 9]),
    "ctf/accel_kv": ("<f4", [300, 200, 300]),
    "ctf/cs_mm": ("<f4", [2.7] * 3),
    "ctf/amp_contrast": ("<f4", [0.07] * 3),
    "ctf/df1_A": (">f8", [10000, 11000, 12000]),
    "ctf/df2_A": ("<f4", [9000, 10000, 11000]),
    "ctf/df_angle_rad": ("<f4", [0, np.pi / 2, -np.pi / 4]),
    "ctf/phase_shift_rad": ("<f4", [0, 0, np.pi / 3]),
}
POSES = {
    "alignments3D/pose": (("<f4", 3), [(0, 0, 0), (0, 0, 0.5), (0, 1, 0)]),
    "alignments3D/shift": (("<f4", 2), [(1, -2), (0, 0), (3, 4)]),
    "alignments3D/psize_A": ("<f4", [3] * 3),
    "alignments3D/split": ("<u4", [0, 1, 0]),
    "alignments3D/class": ("<i2", [0, 0, 2]),
}
PLACES = {
    "location/micrograph_path": ("S6", [b"m1.mrc", b"m2.mrc", b"m3.mrc"]),
    "location/micrograph_shape": (("<u4", 2), [(4000, 6000)] * 3),
    "location/center_x_frac": ("<f4", [0.5, 0.25, 0]),
    "location/center_y_frac": ("<f4", [0.5, 0.25, 1]),
}


def save(path, fields, rows=(0, 1, 2)):
    records = [tuple(values[row] for _, values in fields.values()) for row in rows]
    with path.open("wb") as file:
        np.save(file, np.array(records, [(name, kind) for name, (kind, _) in fields.items()]))


def expect(table, **columns):
    for label, values in columns.items():
        np.testing.assert_allclose(table.reals(label), values, atol=1e-4, err_msg=label)


def test_fields_of_all_files_become_relions_columns(tmp_path):
    save(tmp_path / "a.cs", IMAGES | POSES)
    stale = {"blob/idx": ("<u4", [7, 7, 7])}
    save(tmp_path / "ctf.cs", {"uid": IMAGES["uid"]} | CTF | stale, rows=(2, 0, 1))
    save(tmp_path / "places.cs", {"uid": IMAGES["uid"]} | PLACES, rows=(1, 2, 0))
    (tmp_path / "a.gz").write_bytes(gzip.compress((tmp_path / "a.cs").read_bytes()))
    blocks = tables.edit(tmp_path, "--i", "a.gz", "--passthrough", "ctf.cs places.cs")
    rows = blocks["particles"]
    assert rows["ImageName"] == ["000001@J1/a.mrc", "000042@J2/b c.mrc", "000003@J3/full.mrcs"]
    assert rows["MicrographName"] == ["m1.mrc", "m2.mrc", "m3.mrc"]
    expect(rows, CoordinateX=[3000, 1500, 0], CoordinateY=[2000, 1000, 4000])
    expect(rows, AngleRot=0, AngleTilt=np.degrees([0, 0, 1]), AnglePsi=np.degrees([0, 0.5, 0]))
    expect(rows, OriginXAngst=[3, 0, 9], OriginYAngst=[-6, 0, 12])
    expect(rows, RandomSubset=[1, 2, 1], ClassNumber=[1, 1, 3], OpticsGroup=[2, 1, 2])
    expect(rows, DefocusU=[10000, 11000, 12000], DefocusAngle=[0, 90, -45], PhaseShift=[0, 0, 60])
    expect(blocks["optics"], OpticsGroup=[1, 2], Voltage=[200, 300], AmplitudeContrast=0.07)
    expect(blocks["optics"], ImagePixelSize=1.5, ImageSize=64, SphericalAberration=2.7)


def test_bare_picks_at_whole_pixels_keep_those_pixels(tmp_path):
    pixels = np.arange(1, 3710)
    fields = {name: (kind, values[:1] * len(pixels)) for name, (kind, values) in PLACES.items()}
    fields["location/micrograph_shape"] = (("<u4", 2), [(3710, 11520)] * len(pixels))
    fields["location/center_x_frac"] = ("<f4", (3 * pixels + (pixels == 9) * 0.75) / 11520)
    fields["location/center_y_frac"] = ("<f4", pixels / 3710)
    fields["pick_stats/ncc_score"] = ("<f4", pixels / 4096)
    save(tmp_path / "a.cs", fields, range(len(pixels)))
    rows = tables.edit(tmp_path, "--i", "a.cs")["particles"]
    assert np.array_equal(rows.integers("CoordinateX"), 3 * pixels)
    assert np.array_equal(rows.reals("CoordinateY"), pixels)
    assert rows.reals("CoordinateX")[8] == pytest.approx(27.75, abs=1e-4)
    expect(rows, AutopickFigureOfMerit=pixels / 4096)


def test_exposures_become_micrographs_or_movies(tmp_path):
    movies = {
        "movie_blob/path": ("S6", [b"a.tif", b"b.tif", b"c.tif"]),
        "movie_blob/psize_A": ("<f4", [0.5] * 3),
        "mscope_params/accel_kv": ("<f4", [300] * 3),
    }
    save(tmp_path / "a.cs", movies)
    blocks = tables.edit(tmp_path, "--i", "a.cs")
    assert blocks["movies"]["MicrographMovieName"] == ["a.tif", "b.tif", "c.tif"]
    expect(blocks["optics"], MicrographOriginalPixelSize=0.5, Voltage=300)
    micrographs = {
        "micrograph_blob/path": PLACES["location/micrograph_path"],
        "micrograph_blob/psize_A": ("<f4", [1.25] * 3),
        "ctf/ctf_fit_to_A": ("<f4", [3, 4, 5]),
    }
    save(tmp_path / "a.cs", movies | micrographs | CTF)
    blocks = tables.edit(tmp_path, "--i", "a.cs")
    rows = blocks["micrographs"]
    assert rows["MicrographName"] == ["m1.mrc", "m2.mrc", "m3.mrc"]
    expect(rows, DefocusU=[10000, 11000, 12000], CtfMaxResolution=[3, 4, 5], OpticsGroup=[2, 1, 2])
    expect(blocks["optics"], MicrographPixelSize=1.25, Voltage=[200, 300], AmplitudeContrast=0.07)


@pytest.mark.parametrize("stacked", [True, False])
def test_each_particle_takes_the_alignment_of_its_likeliest_class(tmp_path, stacked):
    best = np.eye(3)[[0, 2, 1]]
    classes = {"class_posterior": 0.2 + 0.4 * best}
    for field in "pose", "shift", "psize_A", "split":
        right = np.array(POSES[f"alignments3D/{field}"][1], float)
        classes[field] = np.stack([(right.T + 1 - best[:, k]).T for k in range(3)], 1)
    fields = {}
    for field, values in classes.items():
        if stacked:
            fields[f"alignments3D_multi/{field}"] = (("<f4", values.shape[1:]), values)
        for k in range(0 if stacked else 3):
            fields[f"alignments_class_{k}/{field}"] = (("<f4", values.shape[2:]), values[:, k])
    save(tmp_path / "a.cs", IMAGES | fields)
    save(tmp_path / "older.cs", IMAGES | POSES | {"alignments3D/psize_A": ("<f4", [9] * 3)})
    rows = tables.edit(tmp_path, "--i", "a.cs", "--passthrough", "older.cs")["particles"]
    expect(rows, AngleRot=0, AngleTilt=np.degrees([0, 0, 1]), AnglePsi=np.degrees([0, 0.5, 0]))
    expect(rows, OriginXAngst=[3, 0, 9], OriginYAngst=[-6, 0, 12])
    expect(rows, RandomSubset=[1, 2, 1], ClassNumber=[1, 3, 2])


def test_particles_of_mirrored_micrographs_still_fit_their_map(tmp_path):
    def run(program, words):
        done = tables.run(tmp_path, *words.split(), program=f"firn_{program}")
        assert done.returncode == 0, done.stderr

    places = PLACES | {
        "location/micrograph_path": ("S5", [b"m.mrc"] * 3),
        "location/micrograph_shape": (("<u4", 2), [(70, 120)] * 3),
        "location/center_x_frac": ("<f4", np.array([20, 60, 100]) / 120),
        "location/center_y_frac": ("<f4", np.array([20, 45.5, 31]) / 70),
    }
    changes = {
        "alignments3D/pose": (("<f4", 3), [(1, 0.3, -0.5), (0.2, 2, 0.5), (-1, 1, 0.7)]),
        "alignments3D/psize_A": ("<f4", [2] * 3),
        "ctf/df2_A": ("<f4", [3000] * 3),
        "ctf/df_angle_rad": ("<f4", [0.3, 0.8, -0.6]),
        "blob/psize_A": ("<f4", [6] * 3),
        "blob/shape": (("<u4", 2), [(32, 32)] * 3),
    }
    save(tmp_path / "a.cs", IMAGES | CTF | POSES | places | changes)
    mrc.write(tmp_path / "map.mrc", maps.blobs(32, maps.scattered(8, 7, 1), 1.5), 6)
    run("star_handler", "--i a.cs --o upright.star")
    run("project", "--i map.mrc --ang upright.star --ctf --o views --j 1")
    micrograph = np.zeros((1, 70, 120))
    for image, x, y in zip(
        mrc.read(tmp_path / "views.mrcs"), (20, 60, 100), (20, 45, 31), strict=True
    ):
        micrograph[0, y - 16 : y + 16, x - 16 : x + 16] = image
    mrc.write(tmp_path / "m.mrc", micrograph[:, ::-1], 6)
    star.write(tmp_path / "m.star", {"": {"MicrographName": ["m.mrc"], "MicrographPixelSize": [6]}})

    run("star_handler", "--i a.cs --o mirrored.star --upside_down")
    assert "ImageName" not in star.read(tmp_path / "mirrored.star")["particles"]
    cutting = "--extract --extract_size 32 --part_star cut.star --j 1"
    run("preprocess", f"--i m.star --reextract_data_star mirrored.star {cutting}")
    run("project", "--i map.mrc --ang cut.star --ctf --o expected --j 1")
    cut, expected = (mrc.read(tmp_path / name) for name in ("Particles/m.mrcs", "expected.mrcs"))
    # The first row is new to the mirrored box.
    assert np.abs(cut - expected)[:, 1:].max() < 0.01 * np.abs(expected).max()
    tables.assert_refused(tmp_path, ["--i", "cut.star", "--upside_down"], "needs a .cs file")


def test_failed_fits_and_filaments_are_carried_through(tmp_path):
    failed = ("<f4", [0.5, np.nan, 2])
    fields = {"pick_stats/ncc_score": failed, "ctf/df2_A": failed}
    save(
        tmp_path / "a.cs",
        PLACES | CTF | fields | {"filament/filament_uid": ("<u8", [2**63, 7, 2**63])},
    )
    rows = tables.edit(tmp_path, "--i", "a.cs")["particles"]
    expect(rows, AutopickFigureOfMerit=failed[1], DefocusV=failed[1], HelicalTubeID=[1, 2, 1])


def test_what_is_left_out_is_said(tmp_path):
    odd = {"ctf/tilt_A": (("<f4", 2), [(0, 0), (0, 9), (0, 0)]), "blob/sign": ("<f4", [1] * 3)}
    save(tmp_path / "a.cs", IMAGES | POSES | odd | {"alignments3D/split": ("<u4", [0] * 3)})
    tables.assert_refused(tmp_path, ["--i", "a.cs"], "dark on light", "--allow_dark_images")
    words = ["--i", "a.cs", "--allow_dark_images"]
    tables.assert_refused(tmp_path, words, "ctf/tilt_A", "--drop_aberrations")
    done = tables.run(tmp_path, *words, "--drop_aberrations")
    assert "has no CTF values" in done.stderr
    assert "has no half sets" in done.stdout and "ctf/tilt_A is not converted" in done.stdout
    assert "RandomSubset" not in star.read(tmp_path / "out.star")["particles"]


@pytest.mark.parametrize(
    ("fields", "phrase"),
    [
        (POSES, "lacks the field blob/idx"),
        (IMAGES | CTF | {"ctf/accel_kv": ("<f4", [1, np.nan, 1])}, "row 2: nan"),
        (IMAGES | POSES | {"alignments3D/pose": ("<f4", [0] * 3)}, "does not hold 2 numbers"),
        (IMAGES | {"blob/path": ("O", ["a", "b", "c"])}, "Python objects"),
        (IMAGES | {"blob/path": ("S3", [b"a", b"", b"c"])}, "row 2: blob/path is not the name"),
    ],
)
def test_bad_fields_are_refused(tmp_path, fields, phrase):
    save(tmp_path / "a.cs", fields)
    tables.assert_refused(tmp_path, ["--i", "a.cs"], "'a.cs'", phrase)


def test_cut_files_and_wrong_passthroughs_are_refused(tmp_path):
    save(tmp_path / "a.cs", IMAGES)
    words = ["--i", "a.cs", "--passthrough", "b.cs"]
    for rows, phrase in ((0, 1), "row 3: uid 5"), ((0, 1, 2, 0), "rows 1 and 4 have the same uid"):
        save(tmp_path / "b.cs", IMAGES, rows)
        tables.assert_refused(tmp_path, words, "'b.cs'", phrase)
    (tmp_path / "b.cs").write_bytes((tmp_path / "a.cs").read_bytes()[:-1])
    tables.assert_refused(tmp_path, words, "'b.cs'", "ends after 2 of 3 rows")


def load(path, folder):
    return np.load(tables.unpacked(path, folder))


@pytest.mark.parametrize(
    "name",
    ["cryosparc_cluster_particles.cs.gz", "cryosparc_exported.cs", "frealign_style_empiar10076.cs"],
)
def test_real_files_hold_what_numpy_reads(tmp_path, name):
    path = tables.real_formats() / name
    records, blocks = load(path, tmp_path), tables.edit(tmp_path, "--i", path)
    rows, optics = blocks["particles"], blocks["optics"]
    assert rows["ImageName"] == [
        f"{r['blob/idx'] + 1:06}@{r['blob/path'].decode().lstrip('>')}" for r in records
    ]
    expect(rows, DefocusU=records["ctf/df1_A"], DefocusV=records["ctf/df2_A"])
    expect(rows, DefocusAngle=np.degrees(records["ctf/df_angle_rad"]))
    expect(optics, ImagePixelSize=records["blob/psize_A"][0], Voltage=records["ctf/accel_kv"][0])
    if "alignments2D/pose" in records.dtype.names:
        expect(rows, AnglePsi=np.degrees(records["alignments2D/pose"]))
        expect(rows, OriginYAngst=records["alignments2D/shift"][:, 1] * 1.345)
        expect(rows, ClassNumber=records["alignments2D/class"] + 1)


def test_a_real_refinement_agrees_with_pyems_conversion(tmp_path):
    folder = tables.real_formats()
    passthrough = folder / "cryosparc_cluster_passthrough.cs.gz"
    words = ["--i", folder / "cryosparc_cluster_particles.cs.gz", "--passthrough", passthrough]
    ours = tables.edit(tmp_path, *words)
    theirs = star.read(tables.unpacked(folder / "pyem_from_cryosparc.star.gz", tmp_path))
    expect(ours["optics"], **{label: theirs["optics"].reals(label) for label in theirs["optics"]})
    rows, known = ours["particles"], theirs["particles"]
    _, here, there = np.intersect1d(rows["ImageName"], known["ImageName"], return_indices=True)
    assert len(here) == 122
    for label in list(known)[1:]:  # pyem computes in single precision
        np.testing.assert_allclose(rows.reals(label)[here], known.reals(label)[there], atol=1e-3)

    records = load(passthrough, tmp_path)
    assert rows["MicrographName"] == [path.decode() for path in records["location/micrograph_path"]]
    expect(rows, CoordinateX=records["location/center_x_frac"] * 4096)
    # Within one 2D class, both alignments must turn the images alike, up to half a turn.
    members = records["alignments2D/class"] == 46
    turns = np.radians(rows.reals("AnglePsi")) - records["alignments2D/pose"]
    assert abs(np.exp(2j * turns[members]).mean()) > 0.95


def test_a_real_import_agrees_with_the_star_file_that_it_came_from(tmp_path):
    stem = tables.real_formats() / "frealign_style_empiar10076"
    ours, theirs = (
        tables.edit(tmp_path, "--i", f"{stem}.cs"),
        star.read(stem.with_suffix(".star"))[""],
    )
    for label in "DefocusU", "DefocusV", "DefocusAngle":
        np.testing.assert_allclose(ours["particles"].reals(label), theirs.reals(label), atol=1e-3)
    expect(ours["optics"], ImagePixelSize=5e4 / 38168, AmplitudeContrast=0.07)

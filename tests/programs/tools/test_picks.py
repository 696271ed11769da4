"""Files of picks as pickers, spreadsheets and people write them."""

import numpy as np
import pytest

from support import jobs, maps, mrc, star

CENTRES = [(30, 40), (100, 90), (64, 21)]
TUBES = "--helix --helical_tubes --helical_cut_into_segments --helical_rise 20"
CRYOLO = "data_global\n_cbox_format_version 1.0\n\ndata_cryolo\nloop_\n" + "".join(
    f"_{label}\n"
    for label in ["Confidence", "CoordinateX", "CoordinateY", "CoordinateZ", "Width", "Height"]
)
RELION = "data_\nloop_\n_rlnCoordinateX\n_rlnCoordinateY\n"
TOPAZ = "image_name\tx_coord\ty_coord\tscore\n"


def rows(form, centres=CENTRES):
    """The centre is x and y, and u and v are the corner of a box of 24 by 20."""
    return "".join(
        form.format(i=i, n=i + 1, x=x, y=y, u=x - 12, v=y - 10) + "\n"
        for i, (x, y) in enumerate(centres)
    )


@pytest.fixture
def project(tmp_path):
    (tmp_path / "Movies").mkdir()
    names = ["Movies/a.mrc", "Movies/b.1.mrc"]
    for name in names:
        mrc.write(tmp_path / name, np.random.default_rng(1).normal(size=(1, 120, 150)), 1)
    optics = {"OpticsGroup": [1], "MicrographPixelSize": [1.0]}
    micrographs = {"MicrographName": names, "OpticsGroup": [1, 1]}
    star.write(tmp_path / "micrographs.star", {"optics": optics, "micrographs": micrographs})
    return tmp_path


def extract(project, flags):
    common = "--i micrographs.star --extract --extract_size 16 --part_star job/p.star --j 1"
    return jobs.run_companion(project, "job", "firn_preprocess", f"{common} {flags}".split())


def extract_text(project, suffix, text, flags=""):
    (project / f"Movies/a{suffix}").write_text(text)
    return extract(project, f"--coord_suffix {suffix} {flags}")


def table_of(outcome):
    return star.read(outcome.succeeded().folder / "p.star")["particles"]


def centres_of(outcome):
    table = table_of(outcome)
    return list(zip(table.reals("CoordinateX"), table.reals("CoordinateY"), strict=True))


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".cbox", rows("{u}\t{v}\t24\t20\t0.8\t22\t23")),
        (".CBOX", CRYOLO + rows("0.8 {u} {v} <NA> 24.0 20.0") + "data_more\nloop_\n_slice_index\n"),
        (".BOX", rows("{u} {v} 24 20")),
        (".box", "height,width,y,x\n" + rows("20,24,{v},{u}")),
        (".STAR", RELION + rows("{x} {y}")),
        (".txt", RELION + rows("{x} {y}")),
        (".txt", TOPAZ + rows("a denoised\t{x}\t{y}\t-1.5")),
        (".txt", TOPAZ + "b.1\t50\t50\t1\n" + TOPAZ + rows("a\t{x}\t{y}\t2")),
        (".tsv", "\tx\ty\n" + rows("{i}\t{x}\t{y}")),
        (".txt", "   x   y\n" + rows("{i}  {x}  {y}")),
        (".txt", '"x" "y"\n' + rows('"{n}" {x} {y}')),
        (".txt", rows('"{x}" "{y}"')),
        (".txt", "# y x\n" + rows("{y:e} {x:e}")),
        (".txt", "# x and y of each pick\n" + rows("\t{x}\t\t{y} # good, round")),
        (".csv", 'My picks\r\n\r\n"Y (px)";Note;X\r\n' + rows('{y};"a; b";{x}\r') + ";;\r\n"),
        (".csv", rows("{x}, {y}, 0.5")),
        (".txt", rows("{x:.3f} {y:.3f}")),
        (".csv", "center_x,center_y,width,height\n" + rows("{x},{y},24,20")),
        (".coords", "  x  y  density\n" + rows("{x} {y} 7.5")),
    ],
    ids=lambda value: value[:12],
)
def test_every_layout_gives_the_same_centres(project, suffix, text):
    assert centres_of(extract_text(project, suffix, text)) == CENTRES


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".cbox", "18 30 24 20 0.8 22 23\n50 50 24 20 0.1 22 23\n"),
        (".cbox", CRYOLO + "0.8 18 30 <NA> 24 20\n0.1 50 50 <NA> 24 20\n"),
        (".txt", TOPAZ + "a\t30\t40\t0.8\na\t50\t50\t-2\n"),
    ],
    ids=lambda value: value[:12],
)
def test_a_pickers_score_can_be_a_threshold(project, suffix, text):
    assert centres_of(extract_text(project, suffix, text, "--minimum_pick_fom 0.3")) == [(30, 40)]


@pytest.mark.parametrize(
    ("suffix", "text", "flags", "words"),
    [
        (".txt", "NA NA\n30 40\n", "", "line 1"),
        (".txt", "O30 40\n50 60\n", "", "line 1"),
        (".txt", "no picks were saved\n", "", "line 1"),
        (".txt", "30 40\n#N/A 60\n", "", "line 2"),
        (".txt", "30 40\n1 200 60\n", "", "line 2"),
        (".txt", '"30 40\n', "", "quote"),
        (".txt", "row col\n30 40\n", "", "names x and y"),
        (".txt", "x_nm y_nm\n30 40\n", "", "in pixels"),
        (".txt", "x y\n7 30 40\n", "", "line 2"),
        (".txt", "x y x\n30 40 50\n", "", "two columns"),
        (".txt", TOPAZ + "30\t40\t1\n", "", "line 2"),
        (".txt", rows("{i} {x} {y}"), "", "row's number"),
        (".txt", "11 30 40\n12 50 60\n15 70 80\n", "", "row's number"),
        (".box", rows("{n} {u} {v} 24 24"), "", "row's number"),
        (".txt", rows("{u} {v} 24 24"), "", "corners"),
        (".csv", "x,y,width,height\n" + rows("{u},{v},24,20"), "", "corners or centres"),
        (".csv", "0,1\n" + rows("{x},{y}"), "", "numbers of the columns"),
        (".csv", "x;y\n30,5;40\n", "", "'30,5'"),
        (".csv", "x;y\n30;40\n1.240;60\n", "", "separate thousands"),
        (".txt", "0.25 0.5\n0.75 0.125\n", "", "fractions"),
        (".cbox", CRYOLO + "0.8 <NA> 30 <NA> 24 20\n", "", "line 12"),
        (".cbox", CRYOLO + "0.8 18 30 55 24 20\n", "", "tomograms"),
        (".cbox", rows("{u} {v} 24 20 0.8"), "--helix", "crYOLO"),
        (".star", RELION + "30 40\n" + RELION.replace("_\n", "_b\n", 1) + "50 60\n", "", "data_b"),
        (".star", RELION + "30 40\nnan 60\n", "", "line 6"),
        (".box", "10 20 20 20 -1\n90 60 20 20 -2\n", "", "--helical_tubes"),
        (".txt", "20 30\n120 60\n90 90\n60 20\n", TUBES, "ends or corners"),
        (".txt", "Box 1\n20 30\n20 50\nl20 60\n120 40\n", TUBES, "line 4"),
        (".txt", "x y\n20 30\n120 60\n90 90\n", TUBES, "no end"),
    ],
    ids=lambda value: value[:12],
)
def test_unreadable_and_ambiguous_files_are_refused(project, suffix, text, flags, words):
    maps.assert_refused(extract_text(project, suffix, text, flags), f"a{suffix}", words)


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".star", RELION + "20 30\n100 30\n"),
        (".BOX", "20 30 0 0 -1\n100 30 0 0 -2\n"),
        (".csv", ',"y","x"\n0,30,20\n1,30,100\n'),
        (".coords", " x y density\n BOX 1\n20 25\n20 35\n100 35\n100 25\n"),
    ],
    ids=lambda value: value[:12],
)
def test_every_layout_of_a_tubes_ends_gives_the_same_segments(project, suffix, text):
    outcome = extract_text(project, suffix, text, TUBES)
    assert centres_of(outcome) == [(20.2, 30), (40.2, 30), (60.2, 30), (80.2, 30)]
    assert table_of(outcome).reals("AnglePsiPrior").tolist() == [0] * 4


@pytest.mark.parametrize("flags", ["", TUBES])
@pytest.mark.parametrize(
    "empty",
    ["", "# version 30001\n", "data_\n", RELION, CRYOLO, TOPAZ],
    ids=lambda value: value[:8],
)
def test_files_without_rows_are_counted_in_one_note(project, empty, flags):
    suffix = ".txt" if empty == TOPAZ else ".star"
    (project / f"Movies/b.1{suffix}").write_text(empty)
    outcome = extract_text(project, suffix, RELION + "20 30\n100 30\n", flags)
    assert set(table_of(outcome)["MicrographName"]) == {"Movies/a.mrc"}
    assert outcome.stdout.count("1 of 2 micrographs have no picks") == 1 and not outcome.stderr
    maps.assert_refused(extract_text(project, suffix, empty, flags), "no particle")


def test_a_missing_file_of_a_list_is_skipped_with_a_warning(project):
    listed = {"MicrographName": ["Movies/a.mrc", "Movies/b.1.mrc"]}
    star.write(project / "list.star", {"": listed | {"MicrographCoordinates": ["a.txt", "b.txt"]}})
    maps.assert_refused(extract(project, "--coord_list list.star"), "none of the files", "a.txt")
    (project / "b.txt").write_text(rows("{x} {y}"))
    outcome = extract(project, "--coord_list list.star")
    assert centres_of(outcome) == CENTRES
    assert "1 of 2 micrographs are skipped" in outcome.stderr and "a.txt" in outcome.stderr


@pytest.mark.parametrize(
    "text",
    [
        TOPAZ + "b.1\t100\t90\t1\na\t30\t40\t1\nb.1\t64\t21\t1\n",
        RELION + "_rlnMicrographName\n100 90 b.1.mrc\n64 21 Movies/b.1.mrc\n"
        "30 40 J1/imported/000090334788266266069_a.mrc\n",
    ],
    ids=["topaz", "star"],
)
def test_one_table_may_hold_the_picks_of_all_micrographs(project, text):
    (project / "all.txt").write_text(text)
    outcome = extract(project, "--coord_list all.txt")
    assert centres_of(outcome) == CENTRES
    assert table_of(outcome)["MicrographName"] == ["Movies/a.mrc"] + ["Movies/b.1.mrc"] * 2


def test_picks_from_binned_micrographs_are_refused(project):
    places = np.random.default_rng(2).integers(8, (142, 112), (100, 2))
    assert len(centres_of(extract_text(project, ".txt", rows("{x} {y}", places)))) == 100
    binned = rows("{x} {y}", places // 2)
    maps.assert_refused(extract_text(project, ".txt", binned), "binned", "--trust_pick_scale")
    assert len(centres_of(extract_text(project, ".txt", binned, "--trust_pick_scale"))) == 100

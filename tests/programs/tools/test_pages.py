"""The pages as a reader uses them, in headless Chromium, and the overview of a project."""

import base64
import io
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support import jobs, mrc, star, tables
from support.browser import Browser
from support.cases import TINY
from support.page import Page

Image = pytest.importorskip("PIL.Image")

BOX = 32
SCREEN = {"deviceScaleFactor": 0.5, "mobile": False}
ODD_NAME = "it's <b>$(touch x) #1"


def report(folder, *words):
    done = tables.run(folder, *words, program="firn_report")
    assert (done.returncode, done.stderr) == (0, "")


def ball(x, y, z, radius=3.0):
    distance = np.linalg.norm(np.indices([BOX] * 3).T - np.add([z, y, x], BOX // 2), axis=-1).T
    return np.clip((radius - distance) / 3 + 0.5, 0, 1)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A 2D classification under an odd name, and a 3D one whose maps are replaced by balls: a core,
    the core with a lobe off all central planes, and a faint core. The mask is about the lobe."""
    folder = TINY.write(tmp_path_factory.mktemp("pages"))
    start = TINY.words.index("--ref")
    planar = [*TINY.words[:start], *TINY.words[start + 2 :], "--K", "4", "--iter", "2"]
    jobs.run_firn(folder, ODD_NAME, planar).succeeded()

    job = folder / "Class3D" / "job002"
    job.mkdir(parents=True)
    maps = [ball(0, 0, 0, 5), ball(0, 0, 0, 5) + ball(9, -6, 7), 0.25 * ball(0, 0, 0, 5)]
    names = [f"Class3D/job002/run_it001_class00{n}.mrc" for n in (1, 2, 3)]
    for name, values in zip([*names, "mask.mrc"], [*maps, ball(9, -6, 7, 5)], strict=True):
        mrc.write(folder / name, values, 4)
    model = {
        "model_general": {"OriginalImageSize": [BOX], "PixelSize": [4.0]},
        "model_classes": {"ReferenceImage": names, "ClassDistribution": [0.5, 0.3, 0.2]},
    }
    optimiser = {"NumberOfIterations": [1], "SolventMaskName": ["mask.mrc"]}
    particles = tables.particles(10, 1) | {"ClassNumber": [1] * 6 + [2] * 3 + [3]}
    star.write(job / "run_it001_model.star", model)
    star.write(job / "run_it001_optimiser.star", {"optimiser_general": optimiser})
    star.write(job / "run_it001_data.star", {"optics": tables.optics(), "particles": particles})
    report(folder, "Class3D/job002")
    return folder


@pytest.fixture
def maps(browser, project):
    browser.call("Emulation.setDeviceMetricsOverride", width=560, height=900, **SCREEN)
    browser.open(project / "Class3D/job002/report.html")
    return browser


def pixels(file):
    return np.array(Image.open(file).convert("RGBA"), float)


def centre(chosen):
    """Of the chosen pixels of a square, in voxels to the right and upward."""
    rows, columns = (np.array(np.nonzero(chosen)).mean(axis=1) + 0.5) / len(chosen) - 0.5
    return [BOX * columns - 0.5, -BOX * rows - 0.5]


def solid(browser, index):
    return pixels(browser.canvases()[index])[..., 3] == 255


def test_maps_are_seen_from_the_side_that_is_asked_for(maps):
    """The second map less the first is its lobe. From behind, it would be on the other side."""
    for button, place in (1, [9, -6]), (2, [9, 7]), (3, [-6, 7]):
        maps.click(f".sides button:nth-child({button})")
        assert centre(solid(maps, 1) & ~solid(maps, 0)) == pytest.approx(place, abs=0.6)
    assert all(address.startswith(("file:", "data:")) for address in maps.requests)
    assert maps.value("document.documentElement.scrollWidth") == 560


def test_dragging_moves_the_near_side_with_the_pointer(maps):
    """A quarter turn of the view from +z."""
    maps.click(".sides button")
    maps.drag(".stage figure", right=110 * np.pi / 2)
    assert centre(solid(maps, 1) & ~solid(maps, 0)) == pytest.approx([7, -6], abs=0.6)


def test_one_threshold_serves_all_maps(maps):
    def masses():
        return [int(text[:-4]) for text in maps.of_each("figcaption span+span", "e.textContent")]

    usual = masses()
    level = float(maps.of_each(".level output", "e.textContent")[0])
    assert usual[0] == pytest.approx((ball(0, 0, 0, 5) >= level).sum() * 64 * 0.81e-3, abs=1)
    assert usual[1] > usual[0] and not solid(maps, 2).any()
    maps.set(".level input", -2)
    assert masses()[0] > 1.3 * usual[0] and solid(maps, 2).any()


def test_the_mask_and_the_cut(maps):
    maps.click(".sides button")
    glass = pixels(maps.canvases()[2])[..., 3] > 0
    assert centre(glass) == pytest.approx([9, -6], abs=0.3)
    assert glass.mean() == pytest.approx(np.pi * 25 / BOX**2, rel=0.15)
    maps.click(".mask input")
    assert not pixels(maps.canvases()[2]).any()
    maps.set(".cut input", 0.5)
    assert solid(maps, 0).any() and (solid(maps, 0) == solid(maps, 1)).all()


def test_a_difference_in_3d_outlasts_a_reload(maps, project):
    """Chromium stores in the background, so on a busy machine a quick reload may come first."""
    for _ in range(3):
        maps.open(project / "Class3D/job002/report.html")
        maps.click(".sides button")
        maps.click(".mask input")
        maps.set(".base select", "Class 2")
        maps.load("Page.reload")
        if maps.of_each(".base select", "e.value") == ["Class 2"]:
            break
    lacking = solid(maps, 0)
    red, _, blue, _ = pixels(maps.canvases()[0])[lacking].mean(axis=0)
    assert centre(lacking) == pytest.approx([9, -6], abs=0.5) and blue > 2 * red


def test_a_film_shows_one_map_at_a_time(maps, project):
    second = solid(maps, 1).mean()
    source = (project / "Class3D/job002/report.html").read_text(encoding="utf-8")
    film = source.replace(" data-comparable>", " data-film>")
    (project / "film.html").write_text(film, encoding="utf-8")
    maps.open(project / "film.html")
    maps.set(".frame input", 1)
    assert len(maps.canvases()) == 1 and solid(maps, 0).mean() == pytest.approx(second, rel=0.05)
    maps.value("document.querySelector('.play').click()")
    maps.wait_until("document.querySelector('.stage span').textContent != 'Class 2'")


def test_slices_go_through_the_mask_on_one_grey_scale(project):
    page = Page(project / "Class3D/job002/report.html")

    def strips(wanted):
        found = [address.split(",")[1] for name, address in page.pictures if name == wanted]
        return [pixels(io.BytesIO(base64.b64decode(text))) for text in found]

    core, lobed, _ = (strip[..., 0] for strip in strips("Slices through the mask"))
    tiles = np.split(lobed > 128, 3, axis=1)
    places = np.array([centre(tile) for tile in tiles])
    assert core.max() < 128
    assert places == pytest.approx(np.array([[9, -6], [9, 7], [-6, 7]]), abs=0.1)
    full, _, faint = (strip[..., 0].sum() for strip in strips("Projections"))
    assert faint / full == pytest.approx(0.25, abs=0.02)
    more, less = (
        strip[:, :BOX, 0] - strip[:, :BOX, 2] for strip in strips("Difference from class 1")
    )
    assert centre(more > 50) == pytest.approx([9, -6], abs=0.1) and more.min() == 0
    assert centre(less < -50) == pytest.approx([0, 0], abs=0.1) and less.max() == 0


@pytest.mark.parametrize("name", [ODD_NAME, "Class3D/job002"])
def test_clicked_classes_give_a_command_that_keeps_what_the_page_counted(browser, project, name):
    browser.open(project / name / "report.html")
    assert " --auto " in browser.of_each(".chooser pre", "e.textContent")[0]
    offered = browser.of_each(".pick input", "e.value")
    for number in offered[0], offered[1], offered[0]:
        browser.click(f'.pick:has(input[value="{number}"]) img')
    browser.click(".invert")
    browser.load("Page.reload")
    line, summary = browser.of_each(".chooser .summary, .chooser pre", "e.textContent")[::-1]
    programs = Path(jobs.firn_program("firn_select")).parent
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["sh", "-c", line], cwd=project, env=environment, check=True)
    kept = star.read(project / name / "selected.star")["particles"]
    assert set(kept["ClassNumber"]) == set(offered) - {offered[1]}
    assert f"with {kept.row_count} of " in summary and not (project / "x").exists()


@pytest.fixture
def tree(project, tmp_path):
    """The same with a failed job, a selection, an alias and rubbish."""
    tree = shutil.copytree(project, tmp_path / "tree")
    jobs.run_firn(tree, "failed", [*TINY.words, "--ref", "<absent>.mrc"])
    (tree / "Select").mkdir()
    shutil.copy(tree / "particles.star", tree / "Select")
    (tree / "Class3D/alias").symlink_to("job002")
    shutil.copytree(tree / "Class3D/job002", tree / "Trash/job001")
    return tree


def test_an_overview_lists_each_job_once_and_leads_to_its_page(browser, tree):
    report(tree, ".")
    assert Page(tree / "report.html").figures["Failed or aborted"] == "1"
    browser.open(tree / "report.html")
    rows = browser.of_each(".jobs tr:has(td)", "[...e.cells].map(cell => cell.innerText)")
    rows = {row[0].split("\n")[0]: row for row in rows}
    assert set(rows) == {f"{ODD_NAME}/", "Class3D/job002/", "failed/", "Select/"}
    assert rows["Class3D/job002/"][2:5] == ["Finished", "10", "3"]
    assert rows["Select/"][3] == str(TINY.specimen.count)
    assert rows["failed/"][2].startswith("Failed") and "<absent>.mrc" in rows["failed/"][2]
    report(tree, ".", "--o", "../elsewhere/all.html")
    for overview in tree / "report.html", tree.parent / "elsewhere/all.html":
        browser.open(overview)
        links = dict(browser.of_each("a", "[e.textContent, e.href]"))
        browser.load("Page.navigate", url=links[f"{ODD_NAME}/"])
        assert browser.of_each("header code", "e.textContent") == [f"{ODD_NAME}/run"]


def test_an_overview_replaces_no_page_of_a_job_and_survives_a_damaged_one(tree):
    shutil.copy(tree / "failed/report.html", tree)
    (tree / "Class3D/job002/run_it001_model.star").write_text("damaged")
    done = tables.run(tree, ".", program="firn_report")
    assert done.returncode == 0 and "run_it001_model.star" in done.stderr
    assert Page(tree / "report.html").state == "Failed"
    assert Page(tree / "overview.html").figures["Jobs"] == "4"
    report(tree, ODD_NAME, "--overview")
    assert Page(tree / ODD_NAME / "overview.html").figures["Jobs"] == "1"

"""Each limit of docs/limits.md: what lies past it is refused under a cap on memory and time."""

import gzip
import os
import resource
import struct
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from support import jobs, mrc, star, tables
from support.cases import TINY
from support.edits import edit_table, nothing, set_header_word

MEGABYTES, CPU_SECONDS = 500, 5
LOOP = "data_particles\nloop_\n"


@cache
def is_sanitized():
    return b"__asan_init" in Path(jobs.firn_program("firn_star_handler")).read_bytes()


@pytest.fixture
def caps(monkeypatch):
    """AddressSanitizer reserves terabytes of addresses, so it has to keep the cap itself."""
    limits = {resource.RLIMIT_CPU: CPU_SECONDS}
    if not is_sanitized():
        return limits | {resource.RLIMIT_AS: MEGABYTES << 20}
    own = f"hard_rss_limit_mb={MEGABYTES}:max_allocation_size_mb={MEGABYTES}"
    monkeypatch.setenv("ASAN_OPTIONS", f"{os.environ.get('ASAN_OPTIONS', '')}:{own}")
    return limits


def in_optics(**columns):
    return edit_table("optics", lambda table: table.update(columns))


def zernike(count):
    return in_optics(EvenZernike=["[" + ",".join("0" * count) + "]"])


def many_references(project):
    star.write(project / "many.star", {"classes": {"ReferenceImage": ["class1.mrc"] * 1000}})


REFINEMENT = {
    "box of a map": (set_header_word("class1.mrc", 0, 4097), "", "4096"),
    "box of a stack": (set_header_word("stack00.mrcs", 1, 4097), "", "4096"),
    "box of an optics group": (in_optics(ImageSize=["4097"]), "", "4096"),
    "images that are not there": (set_header_word("stack00.mrcs", 2, 2**31 - 1), "", "truncated"),
    "Zernike terms": (zernike(65), "", "64"),
    "classes": (nothing, "--K 1000", "999"),
    "classes of a file": (many_references, "--ref many.star", "999"),
    "HEALPix order": (nothing, "--healpix_order 13", "12"),
    "order with oversampling": (nothing, "--healpix_order 12 --sigma_ang 1", "at most 12"),
    "global search": (nothing, "--healpix_order 9", "search locally"),
    "shifts": (nothing, "--offset_range 101 --offset_step 1", "100 steps"),
    "fold": (nothing, "--sym C1001", "1000"),
    "threads": (nothing, "--j 1025", "1024"),
}


@pytest.mark.parametrize("name", REFINEMENT)
def test_refinement_refuses(tmp_path, caps, name):
    damage, flags, phrase = REFINEMENT[name]
    damage(TINY.write(tmp_path))
    words = [*TINY.with_flags(flags).words, "--o", "run"]
    done = tables.run(tmp_path, *words, program="firn_refine", limits=caps)
    assert done.returncode == 1 and phrase in done.stderr, done.stderr


def columns(count):
    return LOOP + "".join(f"_c{i}\n" for i in range(count)) + "0 " * count


def numpy_file(fields, rows):
    header = f"{{'descr': {fields}, 'fortran_order': False, 'shape': ({rows},), }}\n"
    return b"\x93NUMPY\x02\x00" + struct.pack("<I", len(header)) + header.encode()


def endless_line():
    """A gigabyte once it is unpacked."""
    return gzip.compress(LOOP.encode()) + gzip.compress(b"x" * 2**20) * 1024


FILES = {
    "line": (endless_line, "longer than 1 MB"),
    "columns": (lambda: columns(4097).encode(), "limit of 4096"),
    "rows that are not there": (lambda: numpy_file([("uid", "<u8")], 10**11), "after 0 of"),
    "fields": (lambda: numpy_file([(f"f{i}", "<u8") for i in range(4097)], 1), "4096 fields"),
    "row": (lambda: numpy_file([("blob/path", "|S1048577")], 1), "1 MB"),
}


@pytest.mark.parametrize("name", FILES)
def test_reading_refuses(tmp_path, caps, name):
    make, phrase = FILES[name]
    (tmp_path / "input").write_bytes(make())
    tables.assert_refused(tmp_path, ["--i", "input"], "'input'", phrase, limits=caps)


def test_the_widest_table_and_the_longest_line_are_read(tmp_path, caps):
    for text, fields in (columns(4096), 4096), (LOOP + "_c\n" + "x" * 1_000_000, 1):
        (tmp_path / "a.star").write_text(text)
        assert tables.run(tmp_path, "--i", "a.star", limits=caps).returncode == 0
        assert len(star.read(tmp_path / "out.star")["particles"]) == fields


def test_a_micrograph_beyond_the_largest_is_refused(tmp_path, caps):
    mrc.write(tmp_path / "m.mrc", np.ones((1, 1, 32001)), 1)
    words, program = ["--i", "m.mrc", "--stats"], "firn_image_handler"
    tables.assert_refused(tmp_path, words, "'m.mrc'", "32000", program=program, limits=caps)


def test_too_many_parts_are_refused(tmp_path, caps):
    (tmp_path / "a.star").write_text(columns(1))
    words = ["--i", "a.star", "--split", "--nr_split", 100_001]
    tables.assert_refused(tmp_path, words, "limit is 100000", limits=caps)


def test_an_expansion_beyond_the_memory_is_refused(tmp_path, caps):
    labels = "".join(f"_rln{label}\n" for label in tables.ANGLES)
    (tmp_path / "a.star").write_text(LOOP + labels + "0 0 0\n" * 200_000)
    words = [
        "--i",
        "a.star",
        "--helix",
        "--rise",
        "1",
        "--frac_sampling",
        "10000",
        "--frac_range",
        "100",
    ]
    program = "firn_particle_symmetry_expand"
    tables.assert_refused(tmp_path, words, "TiB of memory", program=program, limits=caps)


def test_more_rows_than_the_memory_holds_are_a_clear_error(tmp_path, caps):
    if is_sanitized():
        pytest.skip("AddressSanitizer ends a process that runs out of memory")
    rows = gzip.compress(b"0\n" * 2**20) * 64
    (tmp_path / "a.star").write_bytes(gzip.compress(f"{LOOP}_rlnImageId\n".encode()) + rows)
    limits = caps | {resource.RLIMIT_AS: 100 << 20}
    tables.assert_refused(tmp_path, ["--i", "a.star"], "'a.star'", "memory", limits=limits)

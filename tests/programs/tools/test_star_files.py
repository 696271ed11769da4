"""STAR files of other programs, editors and spreadsheets, through the programs that edit tables."""

import gzip
import re

import pytest

from support import star, tables

FIELD = re.compile(r"""#.*|"(.*?)"(?=\s|$)|'(.*?)'(?=\s|$)|(\S+)""")


def content(text):
    """The words of each line, without comments and quotes. It shares no code with firn's reader."""
    lines = (
        [match[match.lastindex] for match in FIELD.finditer(line) if match.lastindex]
        if "#" in line or '"' in line or "'" in line
        else line.split()
        for line in text.splitlines()
    )
    return [words for words in lines if words]


def test_every_real_file_is_rewritten_with_every_block_label_and_digit(tmp_path):
    paths = sorted(tables.real_formats().parent.rglob("*.star*"))
    assert len(paths) >= 40
    for path in paths:
        done = tables.run(tmp_path, "--i", path)
        assert (done.returncode, done.stderr) == (0, ""), path
        given = content(tables.unpacked(path, tmp_path).read_text())
        for old, new in zip(given, content((tmp_path / "out.star").read_text()), strict=True):
            if old == new or new == [*old, ""]:  # old versions wrote nothing for empty text
                continue
            for a, b in zip(old, new, strict=True):
                assert a == b or float(a) == float(b) or (a, b) == ("-nan", "nan"), (path, old)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """A file's text, and what rewriting it gives."""
    folder = tmp_path_factory.mktemp("clean")
    rows = tables.particles(3, 1, "my stack.mrcs") | {"Mine": ["é", "007", "1e3"]}
    star.write(folder / "a.star", {"optics": tables.optics(), "particles": rows})
    blocks = tables.edit(folder, "--i", "a.star")
    assert blocks["particles"]["Mine"] == rows["Mine"]
    return (folder / "a.star").read_text(), blocks


def from_a_spreadsheet(text):
    """Cells between tabs, every row as wide as the widest, and numbers without their last zeros."""
    text = re.sub(r"(\.\d*[1-9])0+\b|\.0+\b", r"\1", text)
    rows = [re.findall(r'".*?"|\S+', line) for line in text.splitlines()]
    return "\n".join("\t".join(row + [""] * (15 - len(row))) for row in rows)


SAME = {
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n").rstrip() + "\x1a",
    "a spreadsheet": lambda text: from_a_spreadsheet(text).replace("\n", "\r\n"),
    "a spreadsheet on a Mac": lambda text: from_a_spreadsheet(text).replace("\n", "\r") + "\n",
    "a column added to a Windows file": lambda text: text.replace(" é", "\r é"),
    "blank lines and comments": lambda text: text.replace("\n", "\n\n  # remark\n  "),
    "a title, and other letter case": lambda text: "My set\n" + text.replace("_rlnDef", "_RLNdef"),
}


@pytest.mark.parametrize("name", SAME)
def test_other_ways_of_saving_give_the_same_file(tmp_path, clean, name):
    text, blocks = clean
    for pack in bytes, gzip.compress:
        (tmp_path / "a.star").write_bytes(pack(SAME[name](text).encode()))
        assert tables.edit(tmp_path, "--i", "a.star") == blocks


FAULTS = {
    "a cut row": (lambda text: text.rstrip()[:-20].encode(), "line 39: 13 fields"),
    "an extra field": (lambda text: text.replace("007", "0 7").encode(), "line 38: 16 fields"),
    "a repeated label": (lambda text: text.replace("usV", "usU").encode(), "given twice"),
    "decimal commas": (lambda text: text.replace("2.7", "2,7").encode(), "Aberration is '2,7"),
    "two files in one": (lambda text: (text + text).encode(), "data_optics appears again"),
    "no-break spaces": (lambda text: text.replace("Psi #", "Psi\xa0#").encode(), "not a label"),
    "UTF-16": (lambda text: text.encode("utf-16"), "save it as UTF-8"),
    "CSV": (lambda text: from_a_spreadsheet(text).replace("\t", ";").encode(), "looks like CSV"),
    "cut gzip": (lambda text: gzip.compress(text.encode())[:-9], "cut short"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_faults_are_named_by_both_programs(tmp_path, clean, name):
    damage, phrase = FAULTS[name]
    (tmp_path / "a.star").write_bytes(damage(clean[0]))
    tables.assert_refused(tmp_path, ["--i", "a.star"], "'a.star'", phrase)
    words, program = ["--i", "a.star", "--sym", "C2"], "firn_particle_symmetry_expand"
    tables.assert_refused(tmp_path, words, "'a.star'", phrase, program=program)

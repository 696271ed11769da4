"""Changes to a project's input. A change is a function of the project's folder."""

import numpy as np

from . import mrc, star


def remove(name):
    return lambda project: (project / name).unlink()


def edit_bytes(name, change):
    return lambda project: (project / name).write_bytes(change((project / name).read_bytes()))


def edit_text(change):
    return edit_bytes("particles.star", lambda content: change(content.decode()).encode())


def edit_values(name, change, pixel=None):
    def edit(project):
        path = project / name
        mrc.write(path, change(mrc.read(path)), pixel or mrc.pixel_angstrom(path))

    return edit


def edit_table(block, change):
    def edit(project):
        blocks = star.read(project / "particles.star")
        change(blocks[block])
        star.write(project / "particles.star", blocks)

    return edit


def set_field(label, row, text):
    return edit_table("particles", lambda table: table[label].__setitem__(row, text))


def drop_column(block, label):
    return edit_table(block, lambda table: table.pop(label))


def set_values(name, where, value):
    def change(values):
        values[where] = value
        return values

    return edit_values(name, change)


def set_header_word(name, index, value):
    word = np.int32(value).tobytes()
    return edit_bytes(name, lambda old: old[: 4 * index] + word + old[4 * index + 4 :])


def nothing(project):
    pass


def without_optics_table(project):
    """As before RELION 3.1: the optics in each row, and origins in pixels."""
    blocks = star.read(project / "particles.star")
    table, optics = blocks["particles"], blocks["optics"]
    groups = table.integers("OpticsGroup") - 1
    pixels = optics.reals("ImagePixelSize")[groups]
    del table["OpticsGroup"]
    for label, column in optics.items():
        if not label.startswith(("Optics", "Image")):
            table[label] = [column[group] for group in groups]
    table.update(Magnification=["10000"] * len(groups), DetectorPixelSize=pixels)
    for label in [label for label in table if label.endswith("Angst")]:
        table[label.removesuffix("Angst")] = np.array(table.pop(label), dtype=float) / pixels
    star.write(project / "particles.star", {"images": table})
    edit_text(lambda text: text.replace("# version 30001", ""))(project)


def with_second_images(project):
    """Gives the particles of a single stack an rlnReconstructImageName: their image, inverted."""
    stack = mrc.read(project / "stack00.mrcs")
    mrc.write(project / "second.mrcs", -stack[::-1], mrc.pixel_angstrom(project / "stack00.mrcs"))
    names = [f"{number:06}@second.mrcs" for number in range(len(stack), 0, -1)]
    edit_table("particles", lambda table: table.update(ReconstructImageName=names))(project)

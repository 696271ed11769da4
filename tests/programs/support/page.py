"""Reads a job's report.html."""

import re
from html.parser import HTMLParser
from pathlib import Path

OWN_TAGS = (
    "html head meta title style body header h1 h2 span code small section div dl dt dd b em i p pre"
    " figure figcaption img svg path text details summary table tr th td script input button a"
)


class Page(HTMLParser):
    """Checks on reading that the page is whole, has only our own tags and needs no other file."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.source = path.read_text(encoding="utf-8")
        self.texts: list[tuple[str, str]] = []  # each with the tag that was opened before it
        self.pictures: list[tuple[str, str]] = []  # name and address
        self.tag = ""
        self.feed(self.source)
        assert self.source.endswith("</html>\n")
        assert not re.search(r"url\(|@import|\b(nan|inf)\b", re.sub('src="[^"]*', "", self.source))
        assert self.source.count("<script") == 1

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: value or "" for name, value in attrs}
        assert tag in OWN_TAGS.split()
        assert not [name for name in values if name.startswith("on")]
        assert all(tag == "a" and values[name][0] in "./" for name in values if "href" in name)
        if tag == "img":
            assert values["src"].startswith("data:image/png;base64,")
            self.pictures.append((values["alt"], values["src"]))
        self.tag = tag

    def handle_data(self, data: str) -> None:
        if self.tag not in ("style", "script") and data.strip():
            self.texts.append((self.tag, data))

    def under(self, tag: str) -> list[str]:
        return [text.strip() for name, text in self.texts if name == tag]

    @property
    def text(self) -> str:
        return "".join(text for _, text in self.texts)

    @property
    def state(self) -> str:
        return self.under("span")[0]

    @property
    def figures(self) -> dict[str, str]:
        pairs = zip(self.texts, self.texts[1:], strict=False)
        return {name: value for (tag, name), (_, value) in pairs if tag == "dt"}

    @property
    def iterations(self) -> dict[int, list[float]]:
        cells = [float(cell.rstrip(" Å°%").replace("–", "nan")) for cell in self.under("td")]
        width = len(self.under("th")) or 1
        return {int(cells[i]): cells[i + 1 : i + width] for i in range(0, len(cells), width)}

    @property
    def picture_names(self) -> list[str]:
        return [name for name, _ in self.pictures]

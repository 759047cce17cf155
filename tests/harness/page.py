"""Reads the HTML report of a bench, and the values that its plots show."""

import math
import re
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

VOID = {"meta", "link"}
SCALES = {"": 1, "k": 1e3, "M": 1e6, "ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1, "min": 60}


class _Parser(HTMLParser):
    """Refuses tags that do not nest."""

    def __init__(self):
        super().__init__()
        self.builder, self.open = TreeBuilder(), []

    def handle_starttag(self, tag, attrs):
        self.builder.start(tag, dict(attrs))
        self.open.append(tag)
        if tag in VOID:
            self.handle_endtag(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag
        self.builder.end(tag)

    def handle_data(self, data):
        if self.open:
            self.builder.data(data)


def read_page(path):
    parser = _Parser()
    parser.feed(path.read_text(encoding="utf-8"))
    assert not parser.open
    return parser.builder.close()


def text_of(element):
    return "".join(element.itertext())


def with_class(element, tag, name):
    return [found for found in element.iter(tag) if name in found.get("class", "").split()]


def _axis(figure, name, logarithmic):
    """From a position to a value, going by the labels alone, as a reader does."""
    ticks = []
    for label in with_class(figure, "text", name):
        if label.text.startswith("p"):
            value = -math.log10(1 - float(label.text[1:]) / 100)
        else:
            number, unit = re.fullmatch(r"([\d.]+) ?(\D*)", label.text).groups()
            value = float(number) * SCALES[unit]
        ticks.append((float(label.get(name)[:-1]), math.log(value) if logarithmic else value))
    (start, low), (end, high) = ticks[0], ticks[-1]

    def value_at(position):
        value = low + (high - low) * (position - start) / (end - start)
        return math.exp(value) if logarithmic else value

    return value_at


def plotted(page, title, colour):
    """The unbroken stretches of a line in the first plot of this title, as lists of (x, y).

    Times are in seconds, and a percentile is its number of nines.
    """
    figure = next(f for f in page.iter("figure") if f.find(".//h3").text == title)
    x_at, y_at = _axis(figure, "x", False), _axis(figure, "y", "log scale" in text_of(figure))
    (path,) = [p for p in with_class(figure, "path", colour) if "line" in p.get("class")]
    return [
        [(x_at(float(x)), y_at(float(y))) for x, y in re.findall(r"L(\S+) ([\d.]+)", stretch)]
        for stretch in path.get("d").split("M")[1:]
    ]

"""Writes a diagram as DOT."""

from collections import Counter
from string import ascii_uppercase

from tinygrad_edu.viz import cards as look
from tinygrad_edu.viz import markup, rows
from tinygrad_edu.viz.cards import Face
from tinygrad_edu.viz.diagram import Box, Card, Path
from tinygrad_edu.viz.markup import GREY, INK, LINE
from tinygrad_edu.viz.rendering import Picture

FONT = "Helvetica"


def write(faces: dict[Card, Face], legend: str) -> tuple[Picture, dict[tuple[Card, int], list[str]]]:
    """The picture, and for each card's n-th input the ids of the arrows that bring it."""
    picture = Picture(
        "backpropagation",
        graph_attr={"rankdir": "LR", "ranksep": "0.35", "nodesep": "0.2", "pad": "0.12", "size": "50,50"}
        | {"fontname": FONT, "label": legend, "labelloc": "b"},
        node_attr={"fontname": FONT, "margin": "0.07,0.04", "width": "0.3", "height": "0.25"},
        edge_attr={"color": LINE, "arrowsize": "0.7", "penwidth": "1.2"},
    )
    row_of = rows.assign(list(faces), {card: look.size(card, face) for card, face in faces.items()})
    places = [(row_of[card], card.path, card.id, look.attributes(card, face)) for card, face in faces.items()]
    arrows: dict[str, tuple[str, str]] = {}
    routes: dict[tuple[Card, int], list[str]] = {}
    letters: dict[Card, str] = {}
    tags = set()
    for card in faces:
        for index, source in enumerate(card.sources):
            route = routes[card, index] = [f"{card.id}_{index}"]
            tail = source.id
            if row_of[source] != row_of[card]:
                # An edge to a later row ends at a lettered tag, and starts again from its twin.
                if source not in letters:
                    letters[source] = _letter(len(letters))
                    places.append((row_of[source], (), f"{source.id}_out", _tag(letters[source])))
                    arrows[f"{source.id}_leaves"] = source.id, f"{source.id}_out"
                tail = f"{source.id}_in{row_of[card]}"
                if tail not in tags:
                    tags.add(tail)
                    places.append((row_of[card], (), tail, _tag(letters[source])))
                route.append(f"{source.id}_leaves")
            arrows[route[0]] = tail, card.id
    sizes = Counter(box for card in faces for box in card.path)
    boxes = {box: number for number, box in enumerate(sizes) if sizes[box] > 1}
    for row in sorted(set(row_of.values()), reverse=True):  # Graphviz stacks from the bottom up
        with picture.subgraph(name=f"cluster_row{row}") as cluster:
            cluster.attr(label="", peripheries="0", margin="6")
            _fill(cluster, [place[1:] for place in places if place[0] == row], boxes)
    for name, (tail, head) in arrows.items():
        picture.edge(tail, head, id=name)
    return picture, routes


def _fill(parent: Picture, places: list[tuple[Path, str, dict[str, str]]], boxes: dict[Box, int]) -> None:
    """Add nodes to a cluster, nested in the boxes of their paths. A box around one card is left out."""
    inner: dict[Box, list[tuple[Path, str, dict[str, str]]]] = {}
    for path, name, attributes in places:
        if path and path[0] in boxes:
            inner.setdefault(path[0], []).append((path[1:], name, attributes))
        else:
            parent.node(name, id=name, **attributes)
    for box, contents in inner.items():
        with parent.subgraph(name=f"{parent.name}_{boxes[box]}") as cluster:
            title = markup.label(markup.text(look.box_title(box), 12, GREY, "b"))
            cluster.attr(label=title, labelloc="t", labeljust="l", margin="8", peripheries="1")
            cluster.attr(style="rounded,filled", color="#B8BFC7", fillcolor="#8A96A310")
            _fill(cluster, contents, boxes)


def _letter(number: int) -> str:
    lap, letter = divmod(number, len(ascii_uppercase))
    return f"{ascii_uppercase[letter]}{lap or ''}"


def _tag(letter: str) -> dict[str, str]:
    label = markup.label(markup.text(letter, 12, INK, "b"))
    return {
        "label": label,
        "shape": "circle",
        "fixedsize": "shape",
        "width": "0.32",
        "height": "0.32",
        "color": LINE,
    }

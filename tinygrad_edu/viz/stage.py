"""Lays the graph out once for all steps, so that nothing moves from one to the next.

Each face that a card ever shows, each ring and each lit arrow is a sprite at a fixed place. A step is the
set of sprites that are visible.
"""

import math
from collections import defaultdict
from dataclasses import replace
from typing import Any

from tinygrad_edu.viz import cards, dot, markup
from tinygrad_edu.viz.cards import Face
from tinygrad_edu.viz.diagram import Card
from tinygrad_edu.viz.markup import BACKWARD, FORWARD, GREY, INK, cell, table, text
from tinygrad_edu.viz.rendering import loaded
from tinygrad_edu.viz.story import Step

_ARROWHEAD = 10  # points


class Stage:
    """`source` is DOT with positions and all sprites. `scenes` holds the sprites of each step."""

    def __init__(self, shown: list[Card], steps: list[Step]) -> None:
        history = defaultdict[Card, list[Face]](list)
        for step in steps:
            for card, face in step.changes.items():
                history[card].append(face)
        self._rooms = {card: _room(history[card]) for card in shown}
        legend = cards.legend(shown, [face for faces in history.values() for face in faces], "")
        picture, self._routes = dot.write(self._rooms, legend)
        self.scenes: list[list[str]] = []
        with loaded(picture.source) as layout:
            layout.layout("dot")
            faces: dict[Card, str] = {}
            for number, step in enumerate(steps):
                for card, face in step.changes.items():
                    faces[card] = self._add_face(layout, card, face, f"{card.id}_face{number}")
                self.scenes.append([*faces.values(), *self._add_lights(layout, step, f"light{number}")])
            for card in shown:
                layout.get_node(card.id).attr["style"] = "invis"
            self.source: str = layout.string()

    def _add_face(self, layout: Any, card: Card, face: Face, name: str) -> str:
        room = self._rooms[card]
        look = cards.attributes(card, replace(face, value_room=room.value_room, grad_room=room.grad_room))
        place = {key: layout.get_node(card.id).attr[key] for key in ("pos", "width", "height")}
        layout.add_node(name, **look, **place, **_sprite(name))
        return name

    def _add_lights(self, layout: Any, step: Step, name: str) -> list[str]:
        if step.card is None:
            return []
        colour, place = _colour(step), layout.get_node(step.card.id).attr
        size = {key: float(place[key]) + 0.09 for key in ("width", "height")}
        look = {"shape": "box", "style": "rounded", "label": " ", "color": colour, "penwidth": 3}
        layout.add_node(name, pos=place["pos"], **size, **look, **_sprite(name))
        lights = [name]
        lit = {arrow for key in step.arrows for arrow in self._routes[key]}
        for edge in layout.edges():
            if edge.attr["id"] in lit:
                lights.append(light := f"{name}_{len(lights)}")
                path = edge.attr["pos"] if step.phase == "Forward" else _reversed(edge.attr["pos"])
                look = {"pos": path, "color": colour, "penwidth": 3, "arrowsize": 0.9}
                layout.add_edge(*edge, key=light, **look, **_sprite(light))
        return lights

    def svg(self) -> str:
        """One SVG element with every sprite in it."""
        with loaded(self.source) as layout:
            svg: str = layout.draw(format="svg", prog="nop2").decode()
        return svg[svg.index("<svg") :]

    def png(self, number: int, dpi: int) -> bytes:
        """One step."""
        visible = set(self.scenes[number])
        with loaded(self.source) as layout:
            for item in *layout.edges(), *layout.nodes():
                if item.attr["class"] == "sprite" and item.attr["id"] not in visible:
                    item.attr.update(style="invis", label="")
            layout.graph_attr["dpi"] = dpi
            return bytes(layout.draw(format="png", prog="nop2"))


def _sprite(name: str) -> dict[str, str]:
    return {"id": name, "class": "sprite"}


def _colour(step: Step) -> str:
    return FORWARD if step.phase == "Forward" else BACKWARD


def _room(faces: list[Face]) -> Face:
    """The last face, with room for the largest."""
    values, grads = [face.value for face in faces if face.value], [face.grad for face in faces if face.grad]
    return replace(faces[-1], value_room=markup.extent(*values), grad_room=markup.extent(*grads))


def _reversed(spline: str) -> str:
    """The same curve with its arrowhead at the other end. A spline is `e,tip` and then its control points."""
    tip, *points = [tuple(map(float, pair.split(","))) for pair in spline.removeprefix("e,").split()]
    start = points[0]
    ahead = next((point for point in points if math.dist(start, point) > _ARROWHEAD), tip)
    part = _ARROWHEAD / math.dist(start, ahead)
    neck = tuple(a + part * (b - a) for a, b in zip(start, ahead))
    curve = [neck if math.dist(start, point) < _ARROWHEAD else point for point in points[:-1]]
    return "e," + " ".join(f"{x:.2f},{y:.2f}" for x, y in [start, tip, *reversed(curve)])


def panel(step: Step) -> str:
    """The step's words and arithmetic, as markup."""
    roles, symbols, bodies = [], [], []
    for term in step.terms:
        if roles:
            roles.append(cell(""))
            symbols.append(cell(""))
            bodies.append(cell(text(term.sign, 18, GREY)))
        roles.append(cell(text(term.role, 12, GREY), align="center"))
        symbols.append(cell(text(term.symbol, 14), align="center"))
        body = (
            text(term.body, 17, _colour(step), "b")
            if isinstance(term.body, str)
            else markup.numbers(term.body, 15)
        )
        bodies.append(cell(body, align="center"))
    lines = [text(f"{step.phase}: ", 18, _colour(step), "b") + text(step.title, 18, INK, "b")]
    lines += [table([roles, symbols, bodies], padding=3)] if step.terms else []
    lines += [text(step.note.strip(), 13, GREY)] if step.note else []
    return table([[cell(line, align="center")] for line in lines], padding=3)

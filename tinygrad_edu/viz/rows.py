"""Breaks a long graph into rows, as text breaks into lines, so that it fits a slide."""

from collections import defaultdict

from tinygrad_edu.viz.diagram import Card

_GAP = 36  # points between cards
_WIDEST = 1250  # points in a row that need not break
_ASPECT = 2.0


def assign(cards: list[Card], sizes: dict[Card, tuple[int, int]]) -> dict[Card, int]:
    """The row of each card, from its estimated width and height. Edges never lead to an earlier row."""
    # Count columns back from the output, which puts each card just before its first user.
    back = dict.fromkeys(cards, 0)
    for card in reversed(cards):
        for source in card.sources:
            back[source] = max(back[source], back[card] + 1)
    last = max(back.values())
    column = {card: last - back[card] for card in cards}
    widths, heights = [0] * (last + 1), [0] * (last + 1)
    for card in cards:
        widths[column[card]] = max(widths[column[card]], sizes[card][0] + _GAP)
        heights[column[card]] += sizes[card][1] + _GAP
    count = max(1, round((sum(widths) / max(heights) / _ASPECT) ** 0.5 + 0.2))
    if sum(widths) <= _WIDEST or count == 1:
        return dict.fromkeys(cards, 0)

    # A leaf goes in the row of its first user, so a break before a column costs only the other edges.
    costs = defaultdict[int, float](float)
    for card in cards:
        for source in card.sources:
            if source.sources:
                for cut in range(column[source] + 1, column[card] + 1):
                    costs[cut] += 1 + sum(box in source.path for box in card.path) / 2
    breaks = [1]
    for row in range(1, count):
        ideal = sum(widths) * row / count
        if choices := range(breaks[-1] + 1, last + 1):
            breaks.append(min(choices, key=lambda cut: costs[cut] + abs(sum(widths[:cut]) - ideal) / 120))
    return {card: sum(cut <= column[card] + (not card.sources) for cut in breaks[1:]) for card in cards}

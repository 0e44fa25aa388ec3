"""Prints the headline ratios in a folder that all.sh has filled, and draws their chart."""

import argparse
import sys
from pathlib import Path

from chart import draw, format_ratio
from figures import GROUPS, Figure, figure_in


def report(folder: Path) -> dict[str, list[Figure]]:
    """Prints every headline, and returns those that were measured."""
    groups: dict[str, list[Figure]] = {name: [] for name in GROUPS}
    for name, headlines in GROUPS.items():
        print(name)
        for headline in headlines:
            ratio, verdict = "-", f"not in {headline.benchmark}.txt"
            if figure := figure_in(folder, headline):
                groups[name].append(figure)
                ratio, verdict = format_ratio(figure.ratio), "met" if figure.is_met else "MISSED"
            target = f"{headline.bound.value} {headline.target:g}"
            print(f"  {headline.title:44} {ratio:>7}  {target:6} {verdict}")
    return groups


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("chart", type=Path, help="the SVG file to write, if there is any ratio")
    options = parser.parse_args()
    try:
        machine = (options.folder / "machine").read_text().strip()
        groups = report(options.folder)
        if any(groups.values()):
            options.chart.write_text(draw(groups, machine), encoding="utf-8")
    except OSError as error:
        sys.exit(f"headline.py: {error}")


if __name__ == "__main__":
    main()

"""Measures the service's speed on this machine, and prints a Markdown table."""

import argparse
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import chart
import peers
from databases import Engine, Postgres, Sqlite
from measures import MEASURES, RATE_AGAINST_FLOOR, Bench, Figure


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path("target/release/payonce"))
    parser.add_argument("--db", choices=("postgres", "sqlite"), help="default: both")
    parser.add_argument("--only", choices=MEASURES, action="append", help="default: all")
    parser.add_argument("--rounds", type=int, default=5, choices=range(1, 21), metavar="1..20")
    parser.add_argument("--seconds", type=int, default=5, choices=range(1, 61), metavar="1..60")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="write an SVG chart here")
    return parser.parse_args()


def main() -> None:
    asked = options()
    table: defaultdict[str, dict[str, Figure]] = defaultdict(dict)
    with tempfile.TemporaryDirectory(prefix="payonce-bench-") as name:
        folder = Path(name)
        engines: list[Engine] = [] if asked.db == "sqlite" else [Postgres()]
        engines += [] if asked.db == "postgres" else [Sqlite(folder)]
        with peers.instant(folder) as instant:
            for engine in engines:
                bench = Bench(asked.binary, folder, engine, instant, asked.rounds, asked.seconds)
                for measure in asked.only or MEASURES:
                    for figure in MEASURES[measure](bench):
                        print(f"{engine.name}: {figure.name}: {figure.text}", file=sys.stderr)
                        table[figure.name][engine.name] = figure

    print("| Measure |", " | ".join(engine.name for engine in engines), "|")
    print("|---|" + "---|" * len(engines))
    for row, figures in table.items():
        print("|", row, "|", " | ".join(figure.text for figure in figures.values()), "|")
    if asked.chart and RATE_AGAINST_FLOOR in table:
        rates = {
            db: figure.sides for db, figure in table[RATE_AGAINST_FLOOR].items() if figure.sides
        }
        asked.chart.write_text(chart.bars(rates))


if __name__ == "__main__":
    main()

"""Adds the public names of today's build to tests/compat/names. It never changes or removes one.

    python tests/compat/record.py

Nothing is added while something that is recorded no longer works. docs/compatibility.md has more.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from compat import facts
from compat.scripts import fill_in_bytes, play
from compat.stage import RELEASES, staged
from compat.survey import AREAS, SCRIPTS


def main() -> int:
    argparse.ArgumentParser(usage=__doc__).parse_args()
    latest = RELEASES[-1]
    with staged(latest) as stage:
        for name in SCRIPTS:
            fill_in_bytes(latest / name, stage)
        broken = [failure for name in SCRIPTS for failure in play(latest / name, stage)]
        today = {area: gather(stage) for area, gather in AREAS.items()}
    broken += [text for area in today for text in facts.breaks(facts.recorded(area), today[area])]
    if broken:
        print("Nothing was recorded, because these broke:", *broken, sep="\n  ", file=sys.stderr)
        return 1
    for area in today:
        lines = facts.additions(facts.recorded(area), today[area])
        facts.append(area, lines)
        print(f"{area}: {len(lines)} added")
    return 0


if __name__ == "__main__":
    sys.exit(main())

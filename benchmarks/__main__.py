"""Times every feature: `python -m benchmarks [AREA ...]`. Run it on an idle machine.

Each result is a line of JSON. `python -m benchmarks.AREA CASE` runs one case. The accuracy of intervals and of
`estimate` is measured by `benchmarks.coverage`, `benchmarks.calibration` and `benchmarks.estimation`.
"""

import subprocess
import sys

AREAS = {
    "grid": (),
    "race": ("timed",),
    "commands": (),
    "running": (),
    "data": (),
    "functions": (),
    "images": ("backbones", "pipeline"),
    "uncertainty": (),
    "predictions": (),
    "replay": (),
    "estimation": ("live", "busy_workers"),
    "importing": (),
}

wanted = sys.argv[1:] or list(AREAS)
if strays := set(wanted) - AREAS.keys():
    sys.exit(f"Unknown area {strays.pop()!r}. Choose from: {', '.join(AREAS)}.")
failed = [
    area for area in wanted if subprocess.call([sys.executable, "-m", f"benchmarks.{area}", *AREAS[area]])
]
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)

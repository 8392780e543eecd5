"""How often each planted limit is named, and how near the shares of a mixture are. The argument is the repeats."""

import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from plants import PLANTS, errors, measure, planted

REPEATS = int(sys.argv[1]) if sys.argv[1:] else 2
met = True
for kind in ("local", "remote"):
    total, worst = Counter(), 0
    for name in sys.argv[2:] or PLANTS:
        setup, plants, mixtures = PLANTS[name]
        if kind == "local" and "delay" in setup:  # a server of our own is never far away
            continue
        with planted(kind, **setup) as lab:
            for result in (measure(lab, plants, mixtures) for _ in range(REPEATS)):
                for case, (limit, _) in plants.items():
                    named = result.compare(case).finding.limit
                    total["right" if named == limit else "unclear" if named == "unclear" else "wrong"] += 1
                worst = max([worst, *map(abs, errors(result, mixtures).values())])
                print(result.limits(), errors(result, mixtures), sep="\n", file=sys.stderr)
    print(
        f"{kind}: {dict(total)} (target: 95% right, none wrong); shares off by up to {worst:.0%} (target: 15%)",
        flush=True,
    )
    met &= total["right"] >= 0.95 * total.total() and not total["wrong"] and worst <= 0.15
sys.exit(not met)

import sys
import warnings

# Importing them registers their cases.
from benchmarks import (  # noqa: F401
    arrays,
    cluster,
    commands,
    explaining,
    files,
    gpu,
    groups,
    inference,
    instruments,
    lags,
    least_squares,
    panels,
    penalties,
    quantiles,
    sgd,
    starting,
    tables,
    targets,
    windows,
)
from benchmarks.harness import CASES, first_call, print_worst_first, run_case

warnings.simplefilter("ignore")
if sys.argv[1:2] == ["--first-call"]:
    print(first_call(sys.argv[2]))
    sys.exit()
chosen = [name for name in CASES if not sys.argv[1:] or any(w in name for w in sys.argv[1:])]
print("Best of several runs. A ratio is the peer's time over lineal's.")
results = [run_case(name) for name in chosen]
print_worst_first()
sys.exit(not all(results))

"""The verdict's accuracy on simulated fat trees. An argument sets how many of each kind."""

import multiprocessing
import sys
from collections import Counter

from support.fat_tree_trials import healthy_tree, random_tree, score

# Apart from the seeds of the unit tests.
FIRST_SEED = 20_000
NEVER = ("healthy_nodes_drained", "false_passes", "retests_used_up")


def total_of(make, count):
    with multiprocessing.Pool() as pool:
        trees = map(make, range(FIRST_SEED, FIRST_SEED + count))
        total = sum(pool.imap_unordered(score, trees), Counter())
    counts = dict.fromkeys((*total, *NEVER, "false_failures"))
    print(f"{make.__name__}: {', '.join(f'{name} {total[name]}' for name in counts)}", flush=True)
    return total


def main(count=1000):
    faulty, healthy = (total_of(make, int(count)) for make in (random_tree, healthy_tree))
    is_accurate = faulty["named"] >= 0.99 * faulty["identifiable"]
    is_fair = 1000 * healthy["false_failures"] <= healthy["trees"]
    return is_accurate and is_fair and not any((faulty + healthy)[name] for name in NEVER)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))

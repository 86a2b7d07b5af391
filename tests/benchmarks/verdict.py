"""The verdict's accuracy on simulated clusters."""

import multiprocessing
import sys
from collections import Counter

from support.simulation import noisy_healthy_cluster, random_cluster, score

CLUSTERS = 1000
NEVER = ("healthy_nodes_blamed", "false_passes", "false_failures", "other_links_named")


def is_accurate():
    with multiprocessing.Pool() as pool:
        total = sum(pool.map(score, map(random_cluster, range(CLUSTERS)), 10), Counter())
    print(", ".join(f"{name} {total[name]}" for name in dict.fromkeys((*total, *NEVER))))
    return total["named"] >= 0.99 * total["identifiable"] and not any(total[n] for n in NEVER)


def bears_noise():
    with multiprocessing.Pool() as pool:
        clusters = map(noisy_healthy_cluster, range(CLUSTERS))
        total = sum(pool.map(score, clusters, 10), Counter())
    print(f"With 5% noise, {total['false_failures']} of {CLUSTERS} healthy clusters fail")
    return total["false_failures"] <= 1 and not total["healthy_nodes_blamed"]


if __name__ == "__main__":
    sys.exit(not all([is_accurate(), bears_noise()]))

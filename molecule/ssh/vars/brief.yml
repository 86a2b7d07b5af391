---
# `make bench-on_links` holds the figures against the rate of the links.
nixlops_judge_speed: false
nixlops_options: {max_block_size: 1MiB, num_iter: 2, warmup_iter: 1}

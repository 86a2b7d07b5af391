"""What holds for a module of this collection unless it says otherwise."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
attributes:
  check_mode:
    description: Predicts the change without making it.
    support: full
  diff_mode:
    description: Shows what changed.
    support: none
"""

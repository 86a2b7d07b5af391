from hypothesis import settings
from support.fake_launcher import fake  # noqa: F401

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

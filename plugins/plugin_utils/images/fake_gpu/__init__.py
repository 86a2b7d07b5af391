"""What runs in the fake GPU image, as the package `fake_gpu`. It imports nothing from above.

The controller checks the user's settings with the same readers.
"""

---
scenario:
  test_sequence: [verify]

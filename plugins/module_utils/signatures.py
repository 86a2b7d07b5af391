"""What engines and workers say that a worker or the controller acts on."""

LISTENING = '{"probe": "listening"}'
REGISTERED = "Registered as rank"
TABLE_HEADER = "Block Size (B)"
CONSISTENCY_FAILED = "Consistency check failed"
# An ASIO rank, mostly the target, often aborts with this once the other has finished and hung up.
ASIO_HANGUP = "ASIO Read head failed: End of file"
ASIO_ABORT = "what():  ASIO "
ASIO_SETUP_FAILURES = ("ASIO Receive timeout", "ASIO Connection timeout", "ASIO Connection failed")
ABORTED = 134
WORKER_GONE = "the worker on {} is gone"

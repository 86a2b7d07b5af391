"""What engines and workers say that a worker or the controller acts on."""

LISTENING = '{"probe": "listening"}'
HELD = '{"probe": "held"}'
END_OF_TEST = '{"probe": "end"}'
ALL_MET = "All processes are ready to proceed"
CONFIGURATION = "NIXLBench Configuration"
REGISTERED = "Registered as rank"
TABLE_HEADER = "Block Size (B)"
CONSISTENCY_FAILED = "Consistency check failed"
# An ASIO rank, mostly the target, often aborts with this once the other has finished and hung up.
ASIO_HANGUP = "ASIO Read head failed: End of file"
ASIO_ABORT = "what():  ASIO "
ASIO_SETUP_FAILURES = ("ASIO Receive timeout", "ASIO Connection timeout", "ASIO Connection failed")
ABORTED = 134
WORKER_GONE = "the worker on {} is gone"
DISK_FULL = "the disk is full"
FAILURES = (
    CONSISTENCY_FAILED,
    "Timeout waiting for",
    "Error in barrier",
    "Failed to synchronize",
    "Failed to acquire lock",
    "Failed to setup ETCD runtime",
    "is greater than or equal to global size",
    "NIXL Xfer failed",
    "Transfer failed on slot",
    "createBackend failed",
    "createBackend: unsupported backend",
    "createXferReq failed",
    "Ctrl-C received",
    "what():",
    "Segmentation fault",
)
ACTED_ON = (
    *FAILURES,
    *ASIO_SETUP_FAILURES,
    ASIO_HANGUP,
    REGISTERED,
    LISTENING,
    CONFIGURATION,
    "VRAM memory is detected as host by UCX",
)

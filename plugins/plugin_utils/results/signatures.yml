---
# What engines and workers say when something is wrong. The first entry whose pattern is found in a
# line names that line. Patterns are regular expressions.
#
# level  fatal:       fails a test, even one with a full table
#        cause:       explains a test that has failed or is slow
#        consequence: follows from something else, often on the other rank
#        harmless:    seen in healthy runs
# scope  run:   says nothing about the nodes of the test, so none is named for it
#        setup: a mistake in the set-up; it may name a node, but never drains it

- id: exit-noise
  level: harmless
  pattern: 'cuDevicePrimaryCtxGetState\(.*unrecognized error code 4'
  cause: UCX asks CUDA for its state while the process exits
  fix: nothing to do
- id: gda-channels
  level: harmless
  pattern: 'invalid configuration: RC_GDA_NUM_CHANNELS'
  cause: NIXL sets an option that this UCX does not know
  fix: nothing to do
- id: adjusted-iterations
  level: harmless
  pattern: 'WARNING: Adjusting (num|warmup)_iter'
  cause: nixlbench rounds its iterations up
  fix: nothing to do
- id: peer-memory-banner
  level: harmless
  pattern: 'NVIDIA peer memory driver not'
  cause: the image's banner looks for nvidia-peermem, which DMA-BUF does not need
  fix: nothing to do, unless preflight's check gpudirect warns too

- id: wrong-data
  level: fatal
  pattern: 'Consistency check failed'
  cause: the data that arrived is not the data that was sent
  fix: keep both nodes out of service; look at their ECC and PCIe errors, and at ACS and the IOMMU
- id: vram-as-host
  level: fatal
  pattern: 'VRAM memory is detected as host by UCX'
  cause: this UCX takes GPU memory for host memory, which is a fault of the image, not of the node
  fix: use an image whose UCX is built with CUDA, and keep cuda_copy in UCX_TLS
  scope: run
- id: job-ended
  level: fatal
  pattern: '\*\*\* (JOB|STEP) \S+ ON \S+ CANCELLED|DUE TO (TIME LIMIT|PREEMPTION|NODE FAILURE)'
  cause: Slurm ended the job before it had finished
  fix: ask for more time, or see why it was cancelled, with sacct; then run it again
  scope: run
- id: engine-missing
  level: fatal
  pattern: >-
    nixlbench.?: (command )?(not found|[Nn]o such file|Permission denied)|executable file not
    found|exec format error|^cannot start \S+:
  cause: the engine could not be started
  fix: install it for this architecture, and check PATH or nixlops_nixlbench_path
  scope: setup
- id: disk-full
  level: cause
  pattern: '[Nn]o space left on device|[Dd]isk quota exceeded|the test would write \d+ bytes'
  cause: the disk is full
  fix: make room, or set nixlops_work_dir or filepath
  scope: setup
- id: ucx-without-cuda
  level: cause
  pattern: 'UCX CUDA support was not found'
  cause: this UCX is built without CUDA, which is a fault of the image, not of the node
  fix: use an image whose UCX is built with CUDA
  scope: setup
- id: engine-without-cuda
  level: cause
  pattern: 'VRAM (segment type )?not supported without CUDA'
  cause: this nixlbench is built without CUDA
  fix: use a CUDA build, or test DRAM with nixlops_gpus=none
  scope: setup
- id: plugin-missing
  level: cause
  pattern: "backend '\\w+' not found|unsupported backend '\\w+'"
  cause: NIXL cannot load the backend's plugin, or a library that the plugin needs
  fix: set nixlops_install_dir, or NIXL_PLUGIN_DIR and LD_LIBRARY_PATH; run ldd on the plugin
  scope: setup
- id: library-missing
  level: cause
  pattern: 'error while loading shared libraries'
  cause: the engine lacks a shared library; a CUDA build needs libcuda.so.1 even for DRAM
  fix: add the library to the image, or set nixlops_install_dir
  scope: setup
- id: runtime-missing
  level: cause
  pattern: 'Invalid runtime: ETCD'
  cause: this nixlbench is built without etcd support
  fix: build it with etcd-cpp-api present, or set nixlops_runtime=asio
  scope: setup
- id: bad-flag
  level: cause
  pattern: >-
    unknown command line flag|illegal value '|Unsupported NIXLBench backend|Invalid segment
    type|Invalid runtime|Incorrect (buffer size|device list)|must be divisible by|iter_factor must be
  cause: nixlbench refuses one of its flags
  fix: correct the flag; values are case-sensitive, and sizes are plain bytes
  scope: setup
- id: device-missing
  level: cause
  pattern: "network devices? '.{0,400} not available|no usable transports/devices"
  cause: UCX_NET_DEVICES or UCX_TLS names something that the node lacks
  fix: compare them with the output of ucx_info -d on that node
  scope: setup
- id: memlock
  level: cause
  pattern: 'Please set max locked memory'
  cause: the limit on locked memory is too low to register the buffers
  fix: set ulimit -l to unlimited, or give the container IPC_LOCK
  scope: setup
- id: queue-pair
  level: cause
  pattern: 'failed to create \w+ QP|ibv_create_[cq][pq]\S{0,80} failed|uct_iface_open\(\S+ failed'
  cause: UCX cannot open a transport on this RDMA device
  fix: leave that transport out of UCX_TLS, or the device out of UCX_NET_DEVICES; check memlock
  scope: setup
- id: no-transport
  level: cause
  pattern: 'no (active messages|remote \w+ memory \w+) transport to|Destination is unreachable'
  cause: the two processes have no transport in common that reaches the other
  fix: compare UCX_TLS, UCX_NET_DEVICES and the output of ucx_info -d on both nodes
  scope: setup
- id: remote-access
  level: cause
  pattern: 'Remote (access|operation error|invalid request) on \S|Local protection on \S'
  cause: the NIC refused an RDMA operation on memory that is not, or no longer, registered
  fix: read the other rank's log; for GPU memory check nvidia-peermem or DMA-BUF, ACS and the IOMMU
- id: retries-exceeded
  level: cause
  pattern: '(Transport|RNR) retry count exceeded'
  cause: the peer's NIC stopped answering RDMA packets
  fix: check both ports' error counters and the switch; on RoCE also the GID index, MTU and PFC
- id: registration
  level: cause
  pattern: 'ibv_reg_(dmabuf_)?mr\(.{0,200} failed|failed to register address'
  cause: the NIC's driver cannot register the buffer
  fix: check ulimit -l, and for GPU memory nvidia-peermem or DMA-BUF
  scope: setup
- id: address-handle
  level: cause
  pattern: 'ibv_create_ah\(.{0,300} failed'
  cause: the NIC has no route to the peer's RDMA address
  fix: on RoCE, check UCX_IB_GID_INDEX and the routes between the two ports
  scope: setup
- id: gpu-memory
  level: cause
  pattern: '(CUDA|cuda\w*|cuMem\w*).{0,120}(out of memory|OUT_OF_MEMORY)'
  cause: the GPU has no room for the buffers
  fix: end what else runs on it, or lower total_buffer_size
  scope: setup
- id: fabric-memory
  level: cause
  pattern: 'cuMemCreate returned|CUDA Driver: Failed to create allocation'
  cause: CUDA refuses fabric memory, as it does to a process without an IMEX channel
  fix: >-
    give the worker a channel in /dev/nvidia-caps-imex-channels, on Kubernetes by a ComputeDomain,
    and see that nvidia-imex runs
  scope: setup
- id: nvlink-unsupported
  level: cause
  pattern: >-
    VMM is not supported|CUDA_FABRIC is not supported|multi-node NVLINK support is requested but
    not supported
  cause: this nixlbench or UCX is built without multi-node NVLink, or finds no NVLink fabric
  fix: use a build with CUDA 12.4 and UCX 1.18 or later, or set nixlops_nvlink=false
  scope: setup
- id: gpu-busy
  level: cause
  pattern: 'busy or unavailable|no CUDA-capable device|CUDA_ERROR_(NO_DEVICE|DEVICE_UNAVAILABLE)'
  cause: the process got no GPU
  fix: check CUDA_VISIBLE_DEVICES, and whether another process holds the GPU exclusively
  scope: setup
- id: gpu-ecc
  level: cause
  pattern: 'uncorrectable (ECC|NVLink) error|CUDA_ERROR_(ECC|NVLINK)_UNCORRECTABLE'
  cause: the GPU reports an error that it cannot correct
  fix: look for Xid lines in dmesg, and reset or replace the GPU
- id: port-taken
  level: cause
  pattern: 'Address already in use'
  cause: another process holds the port
  fix: set nixlops_port_range, or another --asio_port
  scope: setup
- id: efa-registration
  level: cause
  pattern: 'fi_mr_reg failed on rail'
  cause: libfabric cannot register GPU memory, as was reported for AWS's build on GB200
  fix: try another libfabric release, and check that DMA-BUF or efa_nv_peermem is there
  scope: setup
- id: dma-buf-topology
  level: cause
  pattern: 'dma-buf attach failed: topology not supported'
  cause: the driver refuses DMA-BUF between this GPU and this NIC
  fix: on GB200 before driver R595, load it with NVreg_GrdmaPciTopoCheckOverride=1
  scope: setup
- id: bonded-gpunetio
  level: cause
  pattern: 'failed to extract sockaddr_in'
  cause: GPUNETIO cannot use a bonded NIC
  fix: use UCX, or a port that is not bonded
  scope: setup
- id: slow-verbs
  level: cause
  pattern: 'accelerated IB support was not found'
  cause: this UCX lacks its accelerated InfiniBand transports
  fix: use a UCX that is built with mlx5 support
  scope: setup
- id: gpu-access-lost
  level: cause
  pattern: 'Failed to initialize NVML: Unknown Error'
  cause: the container has lost its GPUs, as happens after systemctl daemon-reload
  fix: start the container again; use CDI or the links in /dev/char to prevent it
  scope: setup
- id: driver-mismatch
  level: cause
  pattern: "[Dd]river/library version mismatch|don't match with driver version"
  cause: the driver's kernel module, its libraries and the fabric manager differ in version
  fix: install the same version of all three, and reboot
- id: stale-cdi
  level: cause
  pattern: 'cannot stat .\S{0,200}lib\w{0,9}nvidia\S{0,80}\.so'
  cause: a CDI spec names the files of an earlier driver
  fix: generate it again, and look for an old copy in /etc/cdi
- id: nvkind-toolkit
  level: cause
  pattern: 'umount: /proc/driver/nvidia: not mounted'
  cause: this nvkind does not match the container toolkit, which masks /proc differently since 1.18
  fix: update nvkind, or use toolkit 1.17
  scope: setup
- id: out-of-memory
  level: cause
  pattern: 'ran out of memory'
  cause: the buffers do not fit the memory limit
  fix: lower total_buffer_size, or raise the limit
  scope: setup
- id: stale-etcd
  level: cause
  pattern: 'is greater than or equal to global size|stale keys in etcd'
  cause: etcd holds the keys of an earlier run of this benchmark group
  fix: use a new --benchmark_group, or delete the prefix xferbench/GROUP/ and nothing else
  scope: run
- id: etcd-unreachable
  level: cause
  pattern: 'Failed to acquire lock|Error in barrier put| lost etcd: '
  cause: etcd cannot be reached, or has died
  fix: check its endpoint and its log, and that it outlives the benchmark
  scope: run
- id: asio-order
  level: cause
  pattern: 'ASIO Connection failed'
  cause: this process found no listener, as when both start at once and become clients
  fix: start the owner of --asio_address first, and the other once it listens
  scope: setup
- id: port-blocked
  level: cause
  pattern: 'cannot reach \S+ at TCP port'
  cause: one worker cannot connect to the other
  fix: open the port, or set nixlops_port_range or nixlops_address
  scope: setup
- id: storage-path
  level: cause
  pattern: 'Failed to open file:'
  cause: nixlbench cannot create its test file
  fix: set filepath to a writable folder that exists
  scope: setup
- id: interrupted
  level: cause
  pattern: 'Ctrl-C received'
  cause: the process was told to end
  fix: look for a time limit or an eviction
  scope: run
- id: killed
  level: cause
  pattern: ' exited (129|130|137|143)\b'
  cause: the process was killed from outside
  fix: look for a clean-up, an eviction or the kernel's OOM killer
  scope: run
- id: log-lost
  level: cause
  pattern: 'is not as the worker recorded it|wrote more output than is kept|^cannot read '
  cause: a part of the test's record is missing
  fix: run it again, with less logging if it wrote too much
  scope: run
- id: nvlink-fallback
  level: cause
  pattern: 'fell back from NVLink'
  cause: UCX could not map the peer's GPU memory, and took another way without a word
  fix: >-
    see with nvidia-imex-ctl -N that IMEX joins all nodes of the clique, that all workers have the
    same channel in /dev/nvidia-caps-imex-channels, and that UCX_TLS allows cuda_ipc
- id: nvlink-unproven
  level: cause
  pattern: 'nothing shows that the data crossed NVLink'
  cause: UCX did not print its protocol, so a fall-back from NVLink would go unseen
  fix: >-
    leave UCX_PROTO_INFO and UCX_LOG_FILE unset, and use UCX 1.18 or later; if the figure is that of
    a NIC, check nvidia-imex and the worker's IMEX channel
  scope: run
- id: tcp-fallback
  level: cause
  pattern: 'fell back to (TCP|shared host memory)'
  cause: UCX found no RDMA path between the two nodes
  fix: >-
    check UCX_TLS, UCX_NET_DEVICES and access to /dev/infiniband, and on Kubernetes
    nixlops_pod_profile; if TCP is intended, set nixlops_expect_rdma=false
- id: host-staging
  level: cause
  pattern: 'copies through host memory'
  cause: GPU memory is copied through the host instead of by GPUDirect RDMA
  fix: >-
    check nvidia-peermem or DMA-BUF, ACS and the IOMMU; if the same test on DRAM is fast, the fault
    is on the GPU's path
- id: wrong-path
  level: cause
  pattern: '^wrong path: '
  cause: the data did not cross the link under test, or the figure is miscounted
  fix: >-
    leave cuda_ipc and shared memory out of UCX_TLS, check that the ranks are on different nodes,
    and check nixlops_expected_gb_s
  scope: run

- id: worker-gone
  level: consequence
  pattern: 'the worker on \S+ is gone'
  cause: the peer's worker has ended
  fix: see that node's finding
  scope: run
- id: peer-ended
  level: consequence
  pattern: >-
    NIXL_ERR_REMOTE_DISCONNECT|nixlRemoteDisconnectError|peer may have died|the peer closed the
    connection|ASIO Read head failed|the test failed on
  cause: the other process ended first, or the connection broke
  fix: read the other rank's log
- id: peer-silent
  level: consequence
  pattern: >-
    Error in barrier|Timeout waiting for|Failed to synchronize|failed to receive metadata|ASIO
    (Receive|Connection) timeout
  cause: the other process never came, or stopped answering
  fix: read the other rank's log, and check that both have the same flags
- id: crash
  level: consequence
  pattern: 'Segmentation fault'
  cause: the engine crashed; before 0.9.0 it does so after a plugin or device has failed
  fix: read the lines before the crash
- id: set-up-failed
  level: consequence
  pattern: 'Failed to setup ETCD runtime|createBackend failed|createXferReq failed'
  cause: the engine could not set itself up
  fix: read the lines before this one

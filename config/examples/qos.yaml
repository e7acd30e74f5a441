# One open cluster, in which a checkpoint cannot starve MPI, nor either delay the scheduler.
version: 1

groups:
  lustre:
    descriptions: ["oss[01-16]", "mds[1-2]"]

partitions:
  default:
    full: [all]
    ipoib: true
  control:
    pkey: 0x0002
    full: [hosts]
    ipoib: true

qos:
  classes:
    default: {share: 70%} # SL 0, and so every application that does not ask the SA
    storage: {share: 30%}
    control: {priority: true, max_mtu: 2048}
  rules:
    - {class: control, partitions: [control]}
    - {class: storage, service_ids: [0x10603db]} # rdma_cm's TCP port 987: Lustre
    - {class: storage, either_end: [lustre]}

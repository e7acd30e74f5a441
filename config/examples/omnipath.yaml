# Omni-Path, with the management key kept to the managers and one administrator's host.
version: 1

manager:
  device: hfi1_0
  port: 1

groups:
  admin:
    node_guids: [0x0002c903000000e0]

partitions:
  default:
    pkey: 0x0001
    full: [all]
    ipoib: true
    broadcast: {mtu: 4096, rate: 100G}
  management:
    pkey: 0x7fff
    full: [admin] # opareport and opatop work here
    limited: [all]

# Two tenants that cannot reach each other, and storage that both can.
# Members are named by GUID, which a host cannot choose for itself.
version: 1

groups:
  red:
    port_guids: [0x0002c90300000091, 0x0002c903000000a1]
  blue:
    port_guids: [0x0002c903000000b1, 0x0002c903000000c1]
  file-servers:
    node_guids: [0x0002c90300000080]

partitions:
  # No partition has the key 0x7fff, so every port holds it as a limited member:
  # enough to reach the subnet administrator, and nothing else.
  red:
    pkey: 0x0010
    full: [red]
    index0: true # what an application gets if it does not ask for a key
    ipoib: true
  blue:
    pkey: 0x0020
    full: [blue]
    index0: true
    ipoib: true
  storage:
    pkey: 0x0100
    full: [file-servers]
    limited: [red, blue] # they reach the servers, but not each other
    ipoib: true
    broadcast: {mtu: 4096, rate: 100G}

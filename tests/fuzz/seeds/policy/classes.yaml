groups: {g: {descriptions: ["node[00001-00003]*"], port_guids: 0x5}}
partitions:
  default: {full: &m [g, hosts]}
  a: {pkey: 2, limited: *m, index0: true, ipoib: true, multicast: [{mgid: "ff12::1"}]}
qos:
  classes: {x: {share: 10%}, y: {priority: true}}
  rules: [{class: x, from: g, pkeys: 1-4}]

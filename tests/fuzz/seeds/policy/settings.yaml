subnet: {pinned_lids: {0x5: 2}, timeout: 1s}
metrics: {listen: "[::1]:1"}
qos: {tables: {all: {low: ["0:4"]}}}

congestion_control:
  enabled: true
  switches: {victim_ports: "1-18,20", starvation_ports: hosts, starvation_delay: "2:300"}
  hosts: {sls: 0-3, timer: [150, 75], table: ["0:0", "3:40"]}
links: {unchecked_guids: [0x11], hosts: {min_rate: 100G, max_dropped_lanes: 1}}
topology: {partial: true, enforce: []}

# The policy of maism. Each setting is shown with its default: remove the "#" to change it.
# After a change, run `maism check` on this file, `maism reload --dry-run`, and then `maism reload`.
# The manual's policy page describes groups, partitions and QoS, and examples come with it.

# The version of this format.
version: 1

# This manager, and its peers.
manager:

  # The adapter to manage through, such as mlx5_0. Without it, the first that has a link. A change
  # needs a restart.
  #device:

  # The adapter's port. 0 takes the first that has a link. A change needs a restart.
  #port: 0

  # The port to manage through, in place of device and port. A change needs a restart.
  #port_guid:

  # The highest priority is master; among equals, the lowest GUID.
  #priority: 0

  # Port GUIDs of the only managers that may be given the fabric. Without this list, any manager
  # with the SM_Key may; but once partitions are declared, only a maism whose policy has partitions
  # too.
  #allowed: []

  # A node-name-map file. Its names replace those nodes' descriptions, in groups too.
  #node_name_map:

# Addresses, and what every port is given.
subnet:

  # The first half of every GID. Unless it is stated, a live fabric keeps its own, and only a new
  # one gets the default. A change needs a restart.
  #prefix: 0xfe80000000000000

  # The LID mask control: 0 gives each host port one LID, 1 gives two, 2 gives four, and so on.
  # Unless it is stated, a live fabric keeps its own, and only a new one gets the default. A change
  # needs a restart.
  #lmc: 0

  # LIDs that these ports always get, and that no other port does.
  #pinned_lids: {}

  # No link gets a larger MTU. A link that is up needs a bounce.
  #max_mtu: 10240

  # No link gets more data VLs. A link that is up needs a bounce.
  #max_vls: 15

  # Switch ports that face hosts drop packets of partitions that the host is not in.
  #enforce_partitions: true

  # Bring up the SR-IOV functions of ConnectX-4 and later adapters. Those that are up already are
  # served either way.
  #virtual_ports: false

  # The longest that a packet may take across the subnet. Hosts derive their timeouts from it.
  #timeout: 1s

  # How long a packet may stay in a switch. auto is 1s, or 33ms on Omni-Path.
  #switch_lifetime: auto

  # How long a packet may wait to leave for another switch. auto is 1s, or 8ms on Omni-Path.
  #head_of_queue_lifetime: auto

  # How long a packet may wait to leave for a host. auto is 268ms, or 8ms on Omni-Path. With never,
  # one stuck host can block the fabric.
  #host_head_of_queue_lifetime: auto

  # After this many packets time out in a row, a VL discards for a while.
  #vl_stall_count: 7

  # Physical errors at which a port sends a trap.
  #physical_error_threshold: 8

  # Buffer overruns at which a port sends a trap.
  #overrun_threshold: 8

# How often and how fast the manager queries devices.
sweep:

  # The time between sweeps, which find changes whose traps were lost.
  #interval: 10s

  # Requests in flight in the whole fabric.
  #window: 32

  # Requests in flight to one device. Switches drop what they cannot hold.
  #per_device: 2

  # The longest wait for one try, unless the device has shown itself slow. A request gets four times
  # this in all.
  #timeout: 200ms

  # How often an unanswered request is sent again.
  #retries: 7

# How routes are made.
routing:

  # The most data VLs that routes may use, like --vls. Routes use a second one only where it helps
  # and QoS leaves it free, and never a third. A change needs a restart.
  #lanes: 2

  # The routing algorithm to try first.
  #router: auto

  # Threads that compute routes. 0 is one for each core.
  #threads: 0

  # Whether switches choose among ports by load, and avoid a failed link by themselves. This has not
  # been tested on hardware.
  #adaptive: false

  # Whether working routes are ever moved to spread the load.
  #rebalance: true

  # How long no link between switches must have changed before a rebalance. If they keep changing,
  # it waits five times this at most.
  #rebalance_delay: 30s

  # How much a rebalance must lower the busiest link's load. One that puts an idle cable to use is
  # always made.
  #rebalance_gain: 8%

# Switches mark packets in full queues, and their senders slow down.
congestion_control:

  # Whether it is on. Unless this is stated, devices keep what they have, which is off after
  # power-on.
  #enabled: false

  # When switches mark packets.
  switches:

    # How readily a port whose queue fills marks packets: 0 never, 15 soonest.
    #threshold: 8

    # Packets shorter than so many times 64 bytes are not marked.
    #packet_size: 0

    # Packets let through between two marked ones. On Omni-Path, 255 at most is written.
    #marking_rate: 0

    # Ports that mark packets even when the congestion is further downstream. By default hosts, or
    # all on Omni-Path.
    #victim_ports:

    # Ports that return credits slowly when they are congested. By default none.
    #starvation_ports:

    # How readily they do so: 0 never, 15 soonest.
    #starvation_threshold: 0

    # How long they keep a credit back.
    #starvation_delay:

  # How adapters slow down when their packets are marked.
  hosts:

    # The SLs that get these settings. By default all.
    #sls:

    # Whether a mark slows a whole SL, and not only one queue pair.
    #per_sl: false

    # Steps up the delay table for each mark. By default 5. This and the next three take one value,
    # or one for each SL from 0 on.
    #increase: []

    # The time between steps back down, in units of 1.024 us. By default 10.
    #timer: []

    # The step at which an adapter logs an event. By default 8.
    #trigger: []

    # The lowest step. By default 0.
    #minimum: []

    # Steps in the delay table. It rises evenly from no delay.
    #table_size: 128

    # The gap after a full packet at the last step, in nanoseconds.
    #max_delay_ns: 8300

    # The size of that packet, where it is less than the link's MTU.
    #delay_mtu:

    # The delay table as it is to be written, in place of those three.
    #table: []

# Which links may be activated.
links:

  # On Omni-Path, whether a node is quarantined if it claims to be other than what its neighbour's
  # port reports.
  #check_guids: true

  # Node GUIDs, as their neighbours report them, that are spared that check.
  #unchecked_guids: []

  # A link to a host is activated only if it meets these.
  hosts:

    # The least width, in physical lanes.
    #min_width: 0

    # The lowest rate.
    #min_rate:

    # Whether it must be as wide as both ends support.
    #full_width: false

    # Whether its lanes must be as fast as both ends support.
    #full_speed: false

    # On Omni-Path, the lanes that a running link may lose before it goes down. By default ports
    # keep their own setting.
    #max_dropped_lanes:

  # The same for a link between switches.
  switches:

    # The least width, in physical lanes.
    #min_width: 0

    # The lowest rate.
    #min_rate:

    # Whether it must be as wide as both ends support.
    #full_width: false

    # Whether its lanes must be as fast as both ends support.
    #full_speed: false

    # On Omni-Path, the lanes that a running link may lose before it goes down. By default ports
    # keep their own setting.
    #max_dropped_lanes:

# The intended cabling.
topology:

  # The cabling plan, in any form that `maism topology --diff` takes. Each difference from it is
  # listed as a problem. Standbys get its contents from the master.
  #file:

  # Whether it is a plan of only part of the fabric.
  #partial: false

  # A link that differs from the plan in one of these ways is not activated.
  #enforce: []

# Links that flap or keep reporting errors.
damping:

  # Whether routes keep off a bad link. A node's only link is always used.
  #enabled: true

  # A link is bad once it goes down this often within the window.
  #flaps: 3

  # Or once it sends this many error traps within the window.
  #error_traps: 10

  # The time over which both are counted.
  #window: 1m

  # How long routes avoid a bad link. Each repeat doubles it.
  #hold: 1m

  # The longest that routes avoid it.
  #max_hold: 1h

  # The most traps that are handled each second from one device.
  #trap_rate: 10

# The performance manager.
pm:

  # Whether port counters are polled.
  #enabled: true

  # The time between polls.
  #interval: 10s

  # Whether a counter that is about to saturate is cleared.
  #clear_counters: true

  # Requests in flight.
  #window: 64

  # The most that the history takes on disk. 0 keeps none.
  #history_size: 256MiB

  # How many of each error, on one port in an hour, open a finding. 0 turns that finding off.
  thresholds:

    # Symbols that arrived damaged.
    #symbol_errors: 120

    # Times that the link retrained without going down.
    #link_recoveries: 10

    # Times that the link went down.
    #link_downs: 3

    # Packets that arrived damaged.
    #receive_errors: 10

    # Packets dropped because they could not be sent.
    #transmit_discards: 100

    # Times that the physical error threshold was passed.
    #integrity_errors: 10

    # Times that the overrun threshold was passed.
    #buffer_overruns: 10

    # Packets dropped for their P_Key.
    #constraint_errors: 100

    # The share of its time that a port may spend waiting to send.
    #congestion: 10%

  # Automatic draining of cables that count errors.
  drain:

    # Whether a cable between switches is drained when it has a finding.
    #enabled: false

    # The most cables that are drained in this way at once. A switch always keeps half of its cables
    # to other switches.
    #max_cables: 8

    # How long a drained cable must be free of errors before it is tried again. This doubles each
    # time that it fails again.
    #quiet: 1h

# Prometheus metrics over HTTP.
metrics:

  # Where /metrics is served, with no authentication. Without it, no network port is opened.
  #listen:

# The HTTP API and the web page.
api:

  # Where the API is served, to the api_users of the keys file. Any address but loopback needs a
  # certificate.
  #listen:

  # The server's certificate and its chain, in PEM. With one, only HTTPS is served. A reload reads
  # it again.
  #certificate:

  # The certificate's key, in PEM and with no passphrase.
  #private_key:

# Limits on what one host may ask of the subnet administrator.
sa:

  # Multicast groups that one port may be in.
  #groups_per_port: 1024

  # Services that one port may register.
  #services_per_port: 64

  # Subscriptions to notices that one port may hold.
  #subscriptions_per_port: 32

  # A query whose answer would be larger is refused.
  #reply_size: 64MiB

  # Requests answered each second for one port. 0 is no limit.
  #rate: 0

  # Whether a partition's IPv6 solicited-node groups share MLIDs, so that they cannot run out.
  #share_solicited_node_mlids: true

  # Which P_Key a path gets if its query names none, of those that both ends have. index0 takes the
  # one at the source's index 0, or else the lowest. opensm takes the one with the lowest low byte,
  # as OpenSM does.
  #path_pkey: index0

# Management keys.
keys:

  # The keys file. A relative name starts from the policy's folder.
  #file:

  # What a Get without the M_Key sees: 0 everything, the key too; 1 all but the key; 2 and 3
  # nothing.
  #m_key_level: 1

  # After a request with a wrong M_Key, a port waits this long for one with the right key, and
  # otherwise drops its protection. 0 keeps it for ever.
  #m_key_lease: 1m

# Named sets of ports, for partitions and QoS rules.
#groups: {}

# Who may talk to whom. Without this key, every port is a full member of one IPoIB partition.
#partitions: {}

# Quality of service.
qos:

  # Kinds of traffic. The class named default always exists, and takes what no rule matches.
  #classes: {}

  # A path takes the first rule whose conditions all hold.
  #rules: []

  # Whether a query that names an SL gets it whatever its class.
  #any_sl: false

  # How many 4 KiB of priority traffic may pass before another packet gets a turn. 255 is no limit.
  #high_limit: 16

  # Tables to write as they are, in place of shares and priorities. Routes then keep to one lane.
  #tables:

openapi: 3.1.0
info:
  title: maism
  version: "1"
  description: >-
    The views and orders of the maism subnet manager, and UFM's P_Key calls. A viewer may GET, and an
    admin may do all. A POST needs the content type application/json. Results may gain fields.
    docs/reference/api.md has the limits.
security:
  - basic: []

paths:
  /:
    get:
      summary: The web page
      responses:
        "200":
          description: One document, which calls this API
          content: {text/html: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1:
    get:
      summary: The daemon's version, and every route
      responses:
        "200":
          description: The routes
          content:
            application/json:
              schema:
                type: object
                required: [version, routes]
                properties:
                  version: {type: string}
                  routes: {type: array, items: {type: object, required: [method, path, parameters]}}
        default: &error {$ref: "#/components/responses/Error"}
  /api/v1/status:
    get:
      summary: What `maism status --json` prints
      responses:
        "200":
          description: The role, the fabric and the open problems
          content:
            application/json:
              schema:
                type: object
                required: [version, role, healthy, problems]
                properties:
                  version: {type: string}
                  role: {type: string}
                  healthy: {type: boolean}
                  problems: {type: array, items: {$ref: "#/components/schemas/Event"}}
        default: *error
  /api/v1/leader:
    get:
      summary: 200 on the master and 503 on any other, for a load balancer
      responses:
        "200":
          description: This is the master
          content:
            application/json:
              schema: {type: object, required: [leader], properties: {leader: {const: true}}}
        default: *error
  /api/v1/events:
    get:
      summary: The latest events
      parameters:
        - {name: after, in: query, schema: &count {type: integer, minimum: 0}, description: An earlier answer's `last`}
        - {name: after_copied, in: query, schema: *count, description: An earlier answer's `last_copied`}
        - &since {name: since, in: query, schema: *count, description: Microseconds since 1970}
        - &until {name: until, in: query, schema: *count, description: Microseconds since 1970}
        - &hosts {name: hosts, in: query, schema: {type: string}, description: "A list such as gpu[01-64]"}
        - {name: limit, in: query, schema: *count}
      responses:
        "200":
          description: The oldest first
          content:
            application/json:
              schema:
                type: object
                required: [events, last, last_copied]
                properties:
                  events: {type: array, items: {$ref: "#/components/schemas/Event"}}
                  last: *count
                  last_copied: *count
        default: *error
  /api/v1/policy:
    get:
      summary: The policy in force, without its secrets or the tenants
      responses:
        "200":
          description: As `maism policy --json`
          content:
            application/json:
              schema: {type: object, required: [generation, from_file, policy]}
        default: *error
  /api/v1/topology:
    get:
      summary: The fabric
      parameters:
        - {name: format, in: query, schema: {type: string, enum: [json, ibnetdiscover, dot, slurm, slurm-block, slurm-yaml, html], default: json}}
        - {name: hosts, in: query, schema: {type: string}, description: "For Slurm's formats, the only hosts to list"}
      responses:
        "200":
          description: As `maism topology`
          content:
            application/json: {schema: {type: object, required: [nodes]}}
            text/plain: {schema: {type: string}}
        default: *error
  /api/v1/trace:
    get:
      summary: The path between two nodes
      parameters:
        - {name: from, in: query, required: true, schema: &text {type: string}}
        - {name: to, in: query, required: true, schema: *text}
      responses:
        "200":
          description: As `maism trace --json`
          content:
            application/json:
              schema: {type: object, required: [arrives, share_partition]}
        default: *error
  /api/v1/inventory:
    get:
      summary: Models, firmware and the plugs of cables. It waits up to 5 s for what is unread
      parameters:
        - {name: nodes, in: query, schema: *text}
        - {name: format, in: query, schema: {type: string, enum: [json, csv], default: json}}
        - {name: refresh, in: query, schema: {type: boolean}}
      responses:
        "200":
          description: As `maism inventory`. Ask again until `unread` is 0
          content:
            application/json: {schema: {type: object, required: [unread, nodes, ports]}}
            text/plain: {schema: {type: string}}
        default: *error
  /api/v1/map:
    get:
      summary: What the web page draws. Its form may change with any release
      parameters:
        - {name: cabling, in: query, schema: *text, description: An earlier answer's `about.cabling`}
        - {name: poll, in: query, schema: *text, description: An earlier answer's `about.poll`}
        - {name: virtual, in: query, schema: {type: boolean}, description: Only the virtual ports and alias GUIDs}
      responses:
        "200":
          description: Without the parts that have not changed since that answer
          content: {application/json: {schema: {type: object}}}
        default: *error
  /api/v1/top:
    get:
      summary: The busiest and the worst links
      parameters:
        - {name: count, in: query, schema: {type: integer, default: 20}}
        - *hosts
        - *since
        - *until
      responses:
        "200":
          description: As `maism top --json`
          content: {application/json: {schema: {type: object}}}
        default: *error
  /api/v1/findings:
    get:
      summary: Health findings, and problems that wait to be acknowledged
      responses:
        "200": &findings
          description: As `maism ack --json`
          content: {application/json: {schema: {type: array, items: {type: object}}}}
        default: *error
  /api/v1/history:
    get:
      summary: A port's counters over time, or the sums for some hosts
      parameters:
        - {name: port, in: query, schema: *text, description: Needed unless `hosts` is given}
        - *hosts
        - *since
        - *until
        - {name: by, in: query, schema: {type: string, enum: [minute, hour, day], default: hour}}
        - {name: count, in: query, schema: {type: integer, default: 24}}
      responses:
        "200":
          description: As `maism history --json`
          content: {application/json: {schema: {type: object}}}
        default: *error
  /api/v1/report:
    get:
      summary: What went wrong on the cables that some hosts' paths used at the time
      parameters:
        - {name: hosts, in: query, required: true, schema: *text}
        - {name: since, in: query, required: true, schema: *count, description: Microseconds since 1970}
        - *until
        - {name: count, in: query, schema: {type: integer, default: 20}}
        - {name: all, in: query, schema: {type: boolean}, description: "Adds `used`: a GUID and a port for each cable"}
      responses:
        "200":
          description: As `maism report --json`
          content:
            application/json:
              schema: {type: object, required: [hosts, since, until, cables, reroutes, events, notes]}
        default: *error
  /api/v1/metrics:
    get:
      summary: Prometheus text, a page at a time
      parameters:
        - {name: from, in: query, schema: *count, description: The last page's `next`}
      responses:
        "200":
          description: The last page's `next` is null
          content:
            application/json:
              schema:
                type: object
                required: [body, next]
                properties: {body: *text, next: {type: [integer, "null"]}}
        default: *error

  /api/v1/reload:
    post:
      summary: Read this manager's policy file again
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {dry_run: &flag {type: boolean}, force: *flag}}
      responses:
        "200": &reloaded
          description: What differs. With 202, `warning` says what is not in force yet
          content:
            application/json:
              schema: {type: object, required: [applied, settings, partitions]}
        "202": *reloaded
        default: *error
  /api/v1/drain:
    post:
      summary: Move traffic off a switch or a cable
      requestBody:
        content:
          application/json:
            schema: {type: object, required: [target], properties: {target: *text, force: *flag}}
      responses: &order
        "200": {$ref: "#/components/responses/Order"}
        "202": {$ref: "#/components/responses/Order"}
        default: *error
  /api/v1/undrain:
    post:
      summary: Let it carry traffic again
      requestBody:
        content:
          application/json:
            schema: {type: object, required: [target], properties: {target: *text}}
      responses: *order
  /api/v1/port:
    post:
      summary: Disable, enable or reset a link
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [target, action]
              properties: {target: *text, action: {type: string, enum: [disable, enable, reset]}, force: *flag}
      responses: *order
  /api/v1/accept:
    post:
      summary: Let a node's new name count
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {target: *text, all: *flag}}
      responses: *order
  /api/v1/ack:
    post:
      summary: Silence a cable's findings, or close a problem
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [port]
              properties: {port: *text, finding: *text, action: {type: string, enum: [silence, undo, reset], default: silence}}
      responses:
        "200": *findings
        default: *error
  /api/v1/rebalance:
    post:
      summary: Spread the routes as a fresh plan would
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {dry_run: *flag}}
      responses: *order
  /api/v1/handover:
    post:
      summary: Give the fabric to the best standby
      responses:
        "200":
          description: It has the fabric
          content: {application/json: {schema: {type: object}}}
        default: *error

  /api/v1/partitions:
    get:
      summary: The policy's partitions, and then the tenants
      parameters:
        - {name: members, in: query, schema: *flag, description: List each one's members too}
      responses:
        "200":
          description: The list
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Partition"}}
        default: *error
    post:
      summary: Create a tenant, with any first members
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: *text
                pkey: {type: [string, integer], description: By default a free one}
                ipoib: {type: boolean, default: true}
                mtu: {type: [string, integer], default: 2048}
                rate: {type: string, default: 10G}
                members: &members
                  type: array
                  items: *text
                  description: Port GUIDs, and host lists such as gpu[01-64]
                limited: *members
                index0: &index0 {type: boolean, description: "Claim index 0 for them, or give that up"}
                bounce: &bounce {type: boolean, description: Reset the links whose index 0 cannot change otherwise}
      responses: &change
        "200": {$ref: "#/components/responses/Change"}
        "202": {$ref: "#/components/responses/Change"}
        default: *error
  /api/v1/partitions/{partition}:
    get:
      summary: One partition and its members
      parameters:
        - &partition {name: partition, in: path, required: true, schema: *text, description: A name or a P_Key}
      responses:
        "200":
          description: The partition
          content: {application/json: {schema: {$ref: "#/components/schemas/Partition"}}}
        default: *error
    delete:
      summary: Delete a tenant
      parameters: [*partition, &bounce_query {name: bounce, in: query, schema: *bounce}]
      responses: *change
  /api/v1/partitions/{partition}/members:
    post:
      summary: Add members, or change their membership
      parameters: [*partition]
      requestBody: &giving
        content:
          application/json:
            schema:
              type: object
              properties: {members: *members, limited: *members, index0: *index0, bounce: *bounce}
      responses: *change
    put:
      summary: Make these the only members
      parameters: [*partition]
      requestBody: *giving
      responses: *change
  /api/v1/partitions/{partition}/members/{members}:
    delete:
      summary: Remove members
      parameters:
        - *partition
        - {name: members, in: path, required: true, schema: *members}
        - *bounce_query
      responses: *change

  /ufmRest/app/ufm_version:
    get:
      summary: The version, as UFM's clients ask for it
      responses:
        "200":
          description: maism's own
          content:
            application/json:
              schema: {type: object, required: [ufm_release_version]}
        default: *error
  /ufmRest/resources/pkeys:
    get:
      summary: The tenants
      parameters: [&guids_data {name: guids_data, in: query, schema: *flag}]
      responses:
        "200":
          description: Their keys or, with guids_data, each by its key
          content:
            application/json:
              schema:
                type: [array, object]
                items: *text
                additionalProperties: {$ref: "#/components/schemas/UfmPartition"}
        default: *error
    post:
      summary: Add GUIDs, to a new transient tenant if need be
      requestBody: &guids
        content:
          application/json:
            schema:
              type: object
              required: [pkey, guids]
              properties:
                pkey: *text
                guids: &texts {type: array, items: *text}
                index0: *flag
                ip_over_ib: *flag
                membership: &membership {type: string, enum: [full, limited]}
                memberships: {type: array, items: *membership}
      responses: &ufm_change
        "200": {$ref: "#/components/responses/Change"}
        default: *error
    put:
      summary: Make these GUIDs the only members
      requestBody: *guids
      responses: *ufm_change
  /ufmRest/resources/pkeys/add:
    post:
      summary: Create an empty tenant
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [pkey]
              properties:
                pkey: *text
                ip_over_ib: *flag
                mtu_limit: {type: [number, string], description: In KiB}
                rate_limit: {type: [number, string], description: In Gb/s}
                service_level: {type: [number, string], description: Only 0}
      responses: *ufm_change
  /ufmRest/resources/pkeys/hosts:
    post:
      summary: Add hosts, to a new transient tenant if need be
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [pkey, hosts_names]
              properties:
                pkey: *text
                hosts_names: {type: [array, string], items: *text}
                index0: *flag
                ip_over_ib: *flag
                membership: *membership
      responses: *ufm_change
  /ufmRest/resources/pkeys/{pkey}:
    get:
      summary: One partition
      parameters: [&pkey {name: pkey, in: path, required: true, schema: *text}, *guids_data]
      responses:
        "200":
          description: The partition
          content: {application/json: {schema: {$ref: "#/components/schemas/UfmPartition"}}}
        default: *error
    delete:
      summary: Delete a tenant
      parameters: [*pkey]
      responses: *ufm_change
  /ufmRest/resources/pkeys/{pkey}/guids/{guids}:
    delete:
      summary: Remove GUIDs
      parameters: [*pkey, {name: guids, in: path, required: true, schema: *texts}]
      responses: *ufm_change
  /ufmRest/resources/pkeys/{pkey}/hosts/{hosts_names}:
    delete:
      summary: Remove hosts
      parameters: [*pkey, {name: hosts_names, in: path, required: true, schema: *texts}]
      responses: *ufm_change
  /ufmRest/actions/remove_guids_from_pkey:
    post:
      summary: Remove GUIDs
      requestBody:
        content:
          application/json:
            schema: {type: object, required: [pkey, guids], properties: {pkey: *text, guids: *texts}}
      responses: *ufm_change

components:
  securitySchemes:
    basic: {type: http, scheme: basic}
  responses:
    Error:
      description: The cause and the remedy. docs/reference/api.md lists the statuses
      content:
        application/json:
          schema:
            type: object
            required: [error]
            additionalProperties: false
            properties:
              error: *text
              reason: {enum: [invalid, not_found, conflict, unavailable]}
              master: {type: string, description: "The master, if that is another manager"}
    Order:
      description: In force, stored and copied. With 202 it is recorded, and `warning` says what lacks
      content: {application/json: {schema: {$ref: "#/components/schemas/Order"}}}
    Change:
      description: In force, stored and copied. With 202 it is recorded, and `warning` says what lacks
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Order"
              - required: [name, pkey, created, deleted, added, changed, removed, absent, needs_bounce, behind]
                properties:
                  name: {type: [string, "null"]}
                  pkey: {type: [string, "null"]}
                  created: *flag
                  deleted: *flag
                  added: *texts
                  changed: *texts
                  removed: *texts
                  absent: {type: array, items: *text, description: New members that are not on the fabric}
                  needs_bounce: {type: array, items: *text, description: Ports whose index 0 waits for a link reset}
                  behind: {type: array, items: *text, description: Ports that do not hold the change yet}
  schemas:
    Event:
      type: object
      required: [time, severity, kind, text]
      properties:
        time: *text
        severity: {enum: [error, warning, info]}
        kind: *text
        text: *text
        guid: {type: string, description: Of the node that it is about}
        port: *count
        peer_guid: {type: string, description: Of the node at the far end of that port's cable}
        peer_port: *count
    Order:
      type: object
      required: [text, complete]
      properties:
        text: *text
        complete: *flag
        warning: *text
        lacking: {type: array, description: Other managers that have yet to store it}
        note: *text
    Partition:
      type: object
      required: [name, pkey, source, ipoib, in_force, member_count]
      additionalProperties: false
      properties:
        name: *text
        pkey: {type: string, pattern: "^0x[0-9a-f]{4}$"}
        source: {enum: [policy, tenant]}
        ipoib: *flag
        mtu: *count
        rate: *text
        transient: {type: boolean, description: It goes with its last member}
        in_force: {type: boolean, description: False for a tenant whose key the policy declares}
        member_count: *count
        members:
          type: array
          items:
            type: object
            required: [name, kind, membership, index0]
            additionalProperties: false
            properties:
              name: *text
              kind: {enum: [guid, host, group]}
              membership: *membership
              index0: *flag
              ports: {type: array, items: *text, description: "Of a tenant's member, the GUIDs on the fabric now"}
    UfmPartition:
      type: object
      required: [partition, ip_over_ib]
      additionalProperties: false
      properties:
        partition: *text
        ip_over_ib: *flag
        guids:
          type: array
          items:
            type: object
            required: [guid, membership, index0]
            properties: {guid: {type: string, pattern: "^[0-9a-f]{16}$"}, membership: *membership, index0: *flag}

/*
 * attr: the fields that both dialects' attributes have, wherever each dialect keeps them, and
 * their way into the fabric model.
 */
#pragma once

#include "ib/fabric.h"
#include "ib/wire.h"

/* Each member but the sizes is a field, for field_get() and field_put(). */
struct attr_layout {
	struct {
		uint32_t size, type, port_count, system_guid, guid, port_guid, partition_cap,
			device_id, vendor_id, local_port;
	} node;
	struct {
		uint32_t size, linear_cap, linear_top, multicast_cap, multicast_top, lifetime,
			port_state_change, enforcement_cap, enhanced_port0;
	} sw;
	struct {
		uint32_t size, lid, lmc, sm_lid, sm_sl, gid_prefix, subnet_timeout, m_key,
			m_key_lease, m_key_protection, capabilities, state, physical_state,
			client_reregister, enforce_inbound, enforce_outbound;
	} port;
	struct {
		uint32_t size, guid, key, activity, priority, state;
	} sm;
	struct {
		/* `port_lid` and `port_number` name the port in traps 129 to 131. */
		uint32_t size, is_generic, type, producer, number, issuer_lid, port_lid,
			port_number;
	} notice;
	/* The states, rates, MTUs and lanes of a port. `end_port` is already up to date. */
	void (*read_link)(struct port *port, const struct port *end_port, const uint8_t *info);
};

const struct attr_layout *attr_layout(enum dialect dialect);

/* Everything but the node's identity: GUID, type and port count. */
void attr_read_node_info(struct fabric *fabric, node_id node, const uint8_t *info);
void attr_read_switch_info(struct fabric *fabric, node_id node, const uint8_t *info);
/* Read a switch's port 0 first: it holds the capabilities that the other ports' speeds need. */
void attr_read_port_info(struct fabric *fabric, port_id port, const uint8_t *info);

uint8_t ib_vl_code(unsigned count);

/* The subnet management agent: which SMPs a device takes, and which handler serves each. */
#include <infiniband/umad_sm.h>
#include <infiniband/umad_types.h>
#include <inttypes.h>

#include "hw/sim/model.h"
#include "ib/attr_opa.h"

enum { M_KEY_HIDDEN = 1, M_KEY_GUARDS_GETS = 2 };

static const struct sma_attribute *find_attribute(const struct sim *sim, uint16_t id)
{
	for (const struct sma_attribute *row = sim->dialect->attributes; row->name; row++)
		if (row->id == id)
			return row;
	return NULL;
}

uint16_t sim_sma_refuse(struct sma_request *request, enum sim_refusal refusal, const char *rule)
{
	struct sim *sim = request->sim;
	const struct sma_attribute *row = find_attribute(sim, request->attribute);

	if (!request->peek) {
		sim->stats.refused_for[refusal]++;
		g_snprintf(sim->stats.last_refusal, sizeof(sim->stats.last_refusal),
			   "\"%s\" refused %s(%s 0x%x) with modifier 0x%" PRIx32 ": %s",
			   sim->fabric->nodes[request->node].description,
			   request->set ? "Set" : "Get", row ? row->name : "attribute",
			   request->attribute, request->modifier, rule);
		memcpy(sim->refusals[sim->stats.refused++ % SIM_REFUSALS_KEPT],
		       sim->stats.last_refusal, SIM_TEXT_SIZE);
	}
	return refusal == SIM_REFUSED_UNSUPPORTED ? UMAD_STATUS_ATTR_NOT_SUPPORTED :
						    UMAD_STATUS_INVALID_ATTR_VALUE;
}

uint16_t sim_sma_handle(struct sma_request *request)
{
	struct sim *sim = request->sim;
	const struct sma_attribute *row = find_attribute(sim, request->attribute);
	uint64_t *counts = request->set ? sim->stats.sets : sim->stats.gets;
	uint16_t status;

	counts[sim_attribute_slot(request->attribute)] += !request->peek;
	if (sim_twin_recites(request, &status))
		return status;
	if (!row || (row->flags & SMA_SWITCH_ONLY && !on_switch(sim, request->entry)))
		return sim_sma_refuse(request, SIM_REFUSED_UNSUPPORTED,
				      "the device has no such attribute");
	if (request->set && !(row->flags & SMA_SETTABLE))
		return sim_sma_refuse(request, SIM_REFUSED_UNSUPPORTED, "it is read-only");
	status = row->handle(request);
	if (request->set && request->attribute != OPA_ATTR_AGGREGATE)
		sim_watch_check(request);
	return status;
}

static struct sma_request read_request(struct sim *sim, const struct mad_packet *packet)
{
	return (struct sma_request){
		.sim = sim,
		.node = live_port(sim, packet->to)->node,
		.entry = packet->entry,
		.end = packet->to,
		.sender = packet->slid,
		.set = field_get(packet->mad, MAD_METHOD) != UMAD_METHOD_GET,
		.attribute = field_get(packet->mad, MAD_ATTRIBUTE),
		.modifier = field_get(packet->mad, MAD_MODIFIER),
	};
}

bool sim_sma_admits_pkey(struct sim *sim, const struct mad_packet *packet)
{
	const char *rule =
		sim->dialect->check_smp_pkey ? sim->dialect->check_smp_pkey(sim, packet) : NULL;

	if (rule) {
		struct sma_request request = read_request(sim, packet);

		sim_sma_refuse(&request, SIM_REFUSED_P_KEY, rule);
	}
	return !rule;
}

/* A wrong key starts the lease. Unless the right one comes in time, protection ends with it. */
static bool admits_m_key(struct sma_request *request, uint64_t key)
{
	struct sim *sim = request->sim;
	struct sim_port *port = &sim->ports[request->end];
	const struct attr_layout *layout = sim->layout;
	uint64_t own = field_get(port->info, layout->port.m_key);

	if (port->lease_end && sim->now >= port->lease_end) {
		field_put(port->info, layout->port.m_key_protection, 0);
		port->lease_end = 0;
	}
	if (!own || key == own) {
		port->lease_end = 0;
		return true;
	}

	unsigned protection = field_get(port->info, layout->port.m_key_protection);
	uint64_t lease = field_get(port->info, layout->port.m_key_lease);

	if (!request->set && protection < M_KEY_GUARDS_GETS) {
		request->hide_m_key = protection == M_KEY_HIDDEN;
		return true;
	}
	if (lease && !port->lease_end)
		port->lease_end = sim->now + SECONDS(lease);
	sim_count_violation(sim, request->end, sim->dialect->m_key_violations);
	sim_trap_raise(sim, request->end,
		       (struct sim_trap_details){ .number = UMAD_SM_BAD_MKEY_TRAP,
						  .sender = request->sender });
	sim_sma_refuse(request, SIM_REFUSED_M_KEY, "the M_Key is wrong");
	return false;
}

static bool is_slow(const struct sim_node *device)
{
	return device->backlog.service.time || device->backlog.packets.length;
}

/* VL15 has no flow control. */
static bool has_room(struct sma_request *request)
{
	struct sim *sim = request->sim;
	struct sim_node *device = &sim->nodes[request->node];

	if (device->burst != sim->burst)
		device->burst_smps = 0;
	device->burst = sim->burst;
	if (device->burst_smps + device->slow_smps + device->backlog.packets.length <
	    (device->backlog.service.queue ?: sim->options.smp_buffer)) {
		device->burst_smps += !is_slow(device);
		return true;
	}
	sim_count(sim, request->entry, COUNTER_VL15_DROPPED, 1);
	sim_sma_refuse(request, SIM_REFUSED_OVERFLOW, "too many SMPs came at once");
	return false;
}

static bool has_versions(const uint8_t *mad, const struct smp_format *format)
{
	return field_get(mad, MAD_BASE_VERSION) == format->base_version &&
	       field_get(mad, MAD_CLASS_VERSION) == format->class_version;
}

/* Software tells an Omni-Path port by its answer to InfiniBand's Get(NodeInfo). */
static uint16_t serve_foreign(struct sma_request *request, uint8_t *mad)
{
	uint8_t *data = ((struct umad_smp *)(void *)mad)->data;

	if (!has_versions(mad, smp_format(DIALECT_INFINIBAND))) {
		sim_sma_refuse(request, SIM_REFUSED_UNSUPPORTED, "the version is wrong");
		return UMAD_STATUS_BAD_VERSION;
	}
	if (request->set || request->attribute != UMAD_SM_ATTR_NODE_INFO)
		return sim_sma_refuse(request, SIM_REFUSED_UNSUPPORTED,
				      "only Get(NodeInfo) is served in InfiniBand's format");
	sim_show_node_info(request, attr_layout(DIALECT_INFINIBAND), data);
	return 0;
}

static uint16_t serve(struct sma_request *request, struct mad_packet *packet)
{
	const struct sim *sim = request->sim;
	uint8_t class = field_get(packet->mad, MAD_CLASS);
	size_t offset = MAD_HEADER_SIZE + smp_data_offset(sim_dialect(sim), class);

	if (!has_versions(packet->mad, sim->format))
		return serve_foreign(request, packet->mad);
	request->data = packet->mad + offset;
	request->room = class == UMAD_CLASS_SUBN_LID_ROUTED ? sim->format->routed_room :
							      sim->format->directed_room;
	request->given = MIN(request->room, packet->length - MIN(packet->length, offset));
	memset(request->data + request->given, 0, request->room - request->given);

	uint16_t status = sim_sma_handle(request);

	if (!sim->format->fixed_size)
		packet->length = offset + OPA_PADDED(request->length ?: request->given);
	return status;
}

static bool is_repress(const struct mad_packet *packet)
{
	return field_get(packet->mad, MAD_METHOD) == UMAD_METHOD_TRAP_REPRESS;
}

void sim_sma_serve(struct sim *sim, struct mad_packet *packet)
{
	struct sma_request request = read_request(sim, packet);

	if (!admits_m_key(&request, field_get(packet->mad + MAD_HEADER_SIZE, SMP_M_KEY)))
		return;
	if (is_repress(packet)) {
		sim_trap_repress(sim, packet->to, field_get(packet->mad, MAD_TID));
		return;
	}
	packet->fills_buffer = true;
	sim_wire_reply(sim, packet, serve(&request, packet));
}

void sim_sma_receive(struct sim *sim, struct mad_packet *packet)
{
	struct sma_request request = read_request(sim, packet);
	struct sim_node *device = device_of(sim, packet->to);
	bool needs_room = !is_repress(packet) && !packet->local;

	sim->stats.smps += !is_repress(packet);
	if (!sim_sma_admits_pkey(sim, packet) || (needs_room && !has_room(&request)))
		return;
	if (needs_room && is_slow(device))
		sim_backlog_add(sim, &device->backlog, packet);
	else
		sim_sma_serve(sim, packet);
}

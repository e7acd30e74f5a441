/*
 * An InfiniBand adapter's LIDs get groups only once it has been told on which SLs packets may come
 * out of order. The first of each model is read back before the others are written. Omni-Path's
 * hosts need no telling.
 */
#include "sm/sweep/adaptive/private.h"

static struct host_state *host_of(const struct operation *operation)
{
	return &((struct adaptive *)operation->owner)->hosts[operation->port];
}

static void set_reorders(struct model *model, port_id port, bool reorders)
{
	if (model->ports[port].reorders == reorders)
		return;
	model->ports[port].reorders = reorders;
	model_changed(model, CHANGE_ROUTER);
}

void adapters_reset(struct adaptive *adaptive)
{
	for (port_id port = 0; port < adaptive->fabric->port_count; port++) {
		adaptive->hosts[port] = (struct host_state){ 0 };
		adaptive->model->ports[port].reorders = false;
	}
	adaptive->hosts_due = true;
}

static void bench(const struct operation *operation, const char *what)
{
	host_of(operation)->stage = HOST_BENCHED;
	report_surprise(operation->owner, operation->node, what);
}

/* If switches still send to it out of order, it is not activated before they have stopped. */
static void unanswered(struct model *model, const struct operation *operation, int status)
{
	struct adaptive *adaptive = operation->owner;
	struct host_state *host = host_of(operation);

	model->ports[operation->port].failed |= model->ports[operation->port].reorders;
	host->failed_in = host->read_in = model->agenda.round;
	if (is_refusal(status) && operation->type->set)
		bench(operation, "refused the SLs on which packets may come out of order");
	else if (is_refusal(status) || (status == STATUS_SILENT && host->stage == HOST_UNKNOWN &&
					!host->sls && ++host->silences >= EAGER_TRIES))
		host->stage = HOST_UNABLE;
	else if (host->stage != HOST_UNKNOWN)
		host->stage = HOST_UNREAD;
	if (operation->data && model_verdict(adaptive, operation->node) == MODEL_ON_TRIAL)
		pass_verdict(adaptive, operation->node, MODEL_UNTRIED);
	agenda_ask(model, WORK_RETRY);
}

static void general_read(struct model *model, const struct operation *operation,
			 const uint8_t *info)
{
	*host_of(operation) = (struct host_state){
		field_get(info, GENERAL_REORDERS) ? HOST_UNREAD : HOST_UNABLE,
		.read_in = model->agenda.round,
	};
}

static void port_read(struct model *model, const struct operation *operation, const uint8_t *info)
{
	struct host_state *host = host_of(operation);

	operation_cache(model, operation, info);
	host->stage = HOST_READ;
	host->sls = field_get(info, MELLANOX_PORT_REORDERED_SLS);
	host->read_in = model->agenda.round;
}

/* Whether it has the SLs that were sent, and the speeds that it had. */
static bool took(const struct operation *operation, const uint8_t *info)
{
	bool as_sent = field_get(info, MELLANOX_PORT_REORDERED_SLS) ==
			       field_get(operation->data, MELLANOX_PORT_REORDERED_SLS) &&
		       field_get(info, MELLANOX_PORT_SPEEDS_ENABLED) ==
			       field_get(operation->data, MELLANOX_PORT_SPEEDS_ENABLED);

	if (!as_sent)
		bench(operation, "did not keep the SLs on which packets may come out of order, or "
				 "changed its speeds with them");
	return as_sent;
}

static void port_confirmed(struct model *model, const struct operation *operation,
			   const uint8_t *info)
{
	if (!took(operation, info))
		return;
	port_read(model, operation, info);
	pass_verdict(operation->owner, operation->node, MODEL_PROVEN);
}

static void port_written(struct model *model, const struct operation *operation,
			 const uint8_t *info)
{
	static const struct operation_type read_back = { .answered = port_confirmed,
							 .failed = unanswered };
	struct adaptive *adaptive = operation->owner;
	struct operation get = *operation;

	get.type = &read_back;
	if (model_verdict(adaptive, operation->node) == MODEL_ON_TRIAL)
		exchange_add(adaptive->exchange, adaptive, get, operation->data);
	else if (took(operation, info))
		port_read(model, operation, info);
}

/* As discovery caches it: under its port, with its modifier as the block. */
static struct operation extended_info_at(const struct adaptive *adaptive, port_id port,
					 const struct operation_type *type)
{
	struct operation operation =
		table_at(adaptive->model, port, UMAD_SM_ATTR_MLNX_EXT_PORT_INFO,
			 adaptive->fabric->ports[port].number, ADAPTIVE_BLOCK_SIZE);

	operation.type = type;
	return operation;
}

static void write_sls(struct adaptive *adaptive, port_id port, const uint8_t *held, uint16_t sls)
{
	static const struct operation_type type = { .set = true,
						    .answered = port_written,
						    .failed = unanswered };
	node_id node = node_id_of(adaptive->fabric, port);
	uint8_t info[ADAPTIVE_BLOCK_SIZE];

	if (model_verdict(adaptive, node) == MODEL_UNTRIED)
		pass_verdict(adaptive, node, MODEL_ON_TRIAL);
	else if (model_verdict(adaptive, node) != MODEL_PROVEN)
		return;
	memcpy(info, held, sizeof(info));
	field_put(info, MELLANOX_PORT_CHANGES, 0);
	field_put(info, MELLANOX_PORT_REORDERED_SLS, sls);
	exchange_add(adaptive->exchange, adaptive, extended_info_at(adaptive, port, &type), info);
}

static void take_further(struct adaptive *adaptive, port_id port, uint16_t sls)
{
	static const struct operation_type general = { .answered = general_read,
						       .failed = unanswered };
	static const struct operation_type extended = { .answered = port_read,
							.failed = unanswered };
	struct model *model = adaptive->model;
	const struct port *link = &model->fabric->ports[port];
	struct host_state *host = &adaptive->hosts[port];
	const uint8_t *held = cache_get(model, port, UMAD_SM_ATTR_MLNX_EXT_PORT_INFO, link->number);

	/* One whose link is new may have rebooted, even into other firmware. */
	if (link->state != PORT_ACTIVE && host->read_in != model->agenda.round &&
	    (host->stage == HOST_READ || (host->stage == HOST_UNABLE && !host->silences)))
		host->stage = HOST_UNKNOWN;
	/* Another may have answered in its place. */
	if (host->stage == HOST_READ &&
	    (host->read_in < model->agenda.astray_in || (!held && host->sls != sls)))
		host->stage = HOST_UNREAD;
	if (host->failed_in == model->agenda.round || model->nodes[link->node].silent)
		return;
	if (host->stage == HOST_UNKNOWN &&
	    !mellanox_has_general_info(&model->fabric->nodes[link->node])) {
		host->stage = HOST_UNABLE;
	} else if (host->stage == HOST_UNKNOWN) {
		struct operation get = table_at(model, port, MELLANOX_ATTR_GENERAL_INFO,
						GENERAL_INFO_CAPABILITIES, GENERAL_INFO_SIZE);

		get.type = &general;
		exchange_add(adaptive->exchange, adaptive, get, NULL);
	} else if (host->stage == HOST_UNREAD) {
		exchange_add(adaptive->exchange, adaptive,
			     extended_info_at(adaptive, port, &extended), NULL);
	} else if (host->stage == HOST_READ && host->sls != sls) {
		write_sls(adaptive, port, held, sls);
	}
}

enum telling { TELL_NOTHING, TELL_IN_ORDER, TELL_ANY_ORDER };

/*
 * When it is turned on, they are told after a switch's trial. When it is turned off they are told
 * last, and by a new master only once they have been pointed at it.
 */
static enum telling what_to_tell(const struct adaptive *adaptive)
{
	bool any_on = false;

	if (!is_wanted(adaptive) && !(adaptive->was_on && adaptive->model->established))
		return TELL_NOTHING;
	for (node_id node = 0; find_switch(adaptive, &node); node++) {
		if (adaptive->model->nodes[node].group_room.groups)
			return TELL_ANY_ORDER;
		any_on |= is_on(&adaptive->switches[node]) || adaptive_is_in_doubt(adaptive, node);
	}
	return any_on || is_wanted(adaptive) ? TELL_NOTHING : TELL_IN_ORDER;
}

static void conclude(struct adaptive *adaptive, enum telling telling)
{
	bool needs_telling = adaptive->dialect->replaces_plain_table;

	adaptive->hosts_due = false;
	for (port_id port = 0; port < adaptive->fabric->port_count; port++) {
		const struct host_state *host = &adaptive->hosts[port];
		bool is_active = adaptive->fabric->ports[port].state == PORT_ACTIVE;

		if (!is_host_port(adaptive->fabric, port))
			continue;
		/* One that was told, and has stayed up, need not answer each time. */
		set_reorders(
			adaptive->model, port,
			telling == TELL_ANY_ORDER &&
				(!needs_telling || (host->sls == ALL_SLS &&
						    (host->stage == HOST_READ ||
						     (host->stage == HOST_UNREAD && is_active)))));
		adaptive->hosts_due |= needs_telling &&
				       (host->stage == HOST_UNKNOWN || host->stage == HOST_UNREAD);
	}
	adaptive->was_on &= telling == TELL_ANY_ORDER || adaptive->hosts_due;
}

bool adaptive_tell_hosts(struct adaptive *adaptive)
{
	if (!adaptive->hosts_due && !model_is_stale(adaptive->model, STALE_PORTS))
		return true;
	enum telling telling = what_to_tell(adaptive);

	if (telling == TELL_NOTHING)
		return true;
	for (port_id port = 0;
	     adaptive->dialect->replaces_plain_table && port < adaptive->fabric->port_count; port++)
		if (is_host_port(adaptive->fabric, port))
			take_further(adaptive, port, telling == TELL_ANY_ORDER ? ALL_SLS : 0);
	if (!exchange_is_idle(adaptive->exchange))
		return false;
	conclude(adaptive, telling);
	return true;
}

void adapters_audit(const struct adaptive *adaptive, node_id node,
		    void (*add)(void *context, struct operation read), void *context)
{
	for (unsigned number = 1; number <= adaptive->fabric->nodes[node].port_count; number++) {
		port_id port = port_id_of(adaptive->fabric, node, number);

		if (is_host_port(adaptive->fabric, port) && adaptive->hosts[port].sls)
			add(context, extended_info_at(adaptive, port, NULL));
	}
}

void adapters_confirm(struct adaptive *adaptive, port_id port, const uint8_t *info)
{
	struct host_state *host = &adaptive->hosts[port];

	if (host->stage != HOST_READ || field_get(info, MELLANOX_PORT_REORDERED_SLS) == host->sls)
		return;
	host->stage = HOST_UNREAD;
	adaptive->hosts_due = true;
	agenda_ask(adaptive->model, WORK_PASS);
}

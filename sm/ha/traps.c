/* Traps: repressing them, logging those about keys, and sending the one that a manager sends. */
#include <infiniband/umad_sm.h>

#include "ib/attr.h"
#include "ib/attr_ib.h"
#include "ib/attr_opa.h"
#include "sm/ha/state.h"
#include "sm/pipeline/smp_request.h"

#define VIOLATION_PAUSE SECONDS(60)

enum { NOTICE_INFORMATIONAL = 4 };

static const char *const violated_keys[] = { "M_Key", "P_Key", "Q_Key", "P_Key" };

/* The fields of trap 144: the port's capabilities, and flags that say its priority has changed. */
static const struct local_changes {
	uint32_t capabilities, priority_flags[3];
} local_changes[DIALECT_COUNT] = {
	[DIALECT_INFINIBAND] = { FIELD(16, 0, 32), { FIELD(15, 7, 1), FIELD(21, 4, 1) } },
	[DIALECT_OMNIPATH] = { .capabilities = OPA_NOTICE_CAPABILITIES },
};

static port_id port_with(const struct ha *ha, lid_t lid)
{
	return ha->snapshot ? snapshot_port_by_lid(ha->snapshot, lid) : NO_PORT;
}

static struct name name_of_lid(const struct ha *ha, lid_t lid)
{
	port_id port = port_with(ha, lid);
	struct name name;

	if (port != NO_PORT)
		return node_name(ha->snapshot->fabric, ha->snapshot->fabric->ports[port].node);
	g_snprintf(name.text, sizeof(name.text), "LID %u", lid);
	return name;
}

static void log_violation(struct ha *ha, const uint8_t *notice)
{
	const struct attr_layout *layout = attr_layout(ha->subnet->dialect);
	unsigned number = field_get(notice, layout->notice.number);
	unsigned kind = number - UMAD_SM_BAD_MKEY_TRAP;
	lid_t issuer = field_get(notice, layout->notice.issuer_lid);

	if (!field_get(notice, layout->notice.is_generic) || kind >= G_N_ELEMENTS(violated_keys))
		return;
	struct violation *last =
		&ha->violations[(issuer * G_N_ELEMENTS(violated_keys) + kind) % VIOLATION_SLOTS];

	if (last->lid == issuer && last->number == number && ha->now < last->quiet_until)
		return;
	*last = (struct violation){ ha->now + VIOLATION_PAUSE, issuer, number };
	journal_event_at(
		ha->subnet->journal,
		site_of(ha->snapshot ? ha->snapshot->fabric : NULL, port_with(ha, issuer)),
		SEVERITY_WARNING, "key_violation",
		"%s dropped a packet from %s for its %s (trap %u); repeats are not logged for "
		"a minute",
		name_of_lid(ha, issuer).text,
		name_of_lid(ha, field_get(notice, layout->notice.port_lid)).text,
		violated_keys[kind], number);
}

static bool announces_manager(enum dialect dialect, const uint8_t *notice)
{
	return field_get(notice, attr_layout(dialect)->notice.number) ==
		       UMAD_SM_LOCAL_CHANGES_TRAP &&
	       field_get(notice, local_changes[dialect].capabilities) & IB_CAP_IS_SM;
}

void traps_serve(struct ha *ha, Mai_t *mad)
{
	enum dialect dialect = ha->subnet->dialect;
	const uint8_t *notice = smp_data(dialect, mad, attr_layout(dialect)->notice.size);

	if (ha->subnet->role != SM_MASTER || !notice || mad->active & MAI_ACT_PAYLOAD)
		return;
	log_violation(ha, notice);
	/* Our own port's traps come from LID 0. */
	if (!mad->addrInfo.dlid && ha->snapshot && ha->snapshot->self != NO_PORT)
		mad->addrInfo.dlid = ha->snapshot->fabric->ports[ha->snapshot->self].lid;

	port_id source = port_with(ha, mad->addrInfo.dlid);

	if (announces_manager(dialect, notice))
		roster_take_newcomer(ha, source);
	mad->base.method = UMAD_METHOD_TRAP_REPRESS;
	field_put(mad->data, SMP_M_KEY,
		  source == NO_PORT ? 0 : snapshot_m_key(ha->snapshot, source));
	ha->traps_repressed += mai_send(ha->traps, mad) == VSTATUS_OK;
}

static void send_priority_trap(struct ha *ha, const struct peer *master)
{
	enum dialect dialect = ha->subnet->dialect;
	const struct attr_layout *layout = attr_layout(dialect);
	Mad_t header = { .method = UMAD_METHOD_TRAP, .aid = UMAD_ATTR_NOTICE };
	Mai_t mad;

	mai_alloc_tid(ha->traps, UMAD_CLASS_SUBN_LID_ROUTED, &header.tid);

	uint8_t *notice =
		routed_smp_build(dialect, &header, master->lid, 0, layout->notice.size, &mad);

	field_put(notice, layout->notice.is_generic, 1);
	field_put(notice, layout->notice.type, NOTICE_INFORMATIONAL);
	field_put(notice, layout->notice.producer, NODE_ADAPTER);
	field_put(notice, layout->notice.number, UMAD_SM_LOCAL_CHANGES_TRAP);
	field_put(notice, layout->notice.issuer_lid, ha->survey->own_lid);
	field_put(notice, layout->notice.port_lid, ha->survey->own_lid);
	field_put(notice, local_changes[dialect].capabilities, IB_CAP_IS_SM);
	for (const uint32_t *flag = local_changes[dialect].priority_flags; *flag; flag++)
		field_put(notice, *flag, 1);
	mai_send_timeout(ha->traps, &mad, 0);
}

void traps_nudge(struct ha *ha, struct peer *master)
{
	/* maism polls us, and needs no reminder. */
	if (master->as.version || !master->lid || !ha->survey->own_lid)
		return;
	/* It gets a moment to notice us by itself. */
	bool is_first = !master->nudges.pause;

	if (backoff_is_due(ha, &master->nudges) && !is_first)
		send_priority_trap(ha, master);
}

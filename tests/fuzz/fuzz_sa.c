/*
 * The SA's handlers. The first byte chooses the dialect, and whether the fabric is furnished. Each
 * message then has a byte for its sender, one for what else happens, two for its length, and the
 * MAD.
 */
#include <infiniband/umad_sm.h>

#include "ib/attr_opa.h"
#include "sm/core/modules.h"
#include "tests/support/sa_rig.h"

enum { PREAMBLE = 4, WAIT = 1, RESTART = 2, BOUNCE = 4, AS_TRAP = 8 };
enum { FIRST_LEAF = 4 };

#define LIMITS                                                                                     \
	"subnet: {lmc: 1}\nsa: {reply_size: 4KiB, groups_per_port: 2, services_per_port: 2, "      \
	"subscriptions_per_port: 2}\n"
#define PARTITIONS                                                                                 \
	"groups: {left: {descriptions: [\"node0000[1-2]\"]}}\n"                                    \
	"partitions: {default: {limited: all, ipoib: true}, mpi: {pkey: 0x10, full: [left]}}\n"    \
	"qos: {classes: {fast: {sl: 4, share: 50%}}, "                                             \
	"rules: [{class: fast, service_ids: [7], use_pkeys: [0x10]}]}\n"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Without these, the records of cables, congestion control and the like have nothing to list. */
static void furnish(struct sa_rig *rig)
{
	static const uint8_t data[2 + 3 * 128] = { [1] = 127 };
	static const struct device_entry entries[] = {
		{ OPA_ATTR_HFI_CONGESTION_TABLE, sizeof(data), 0, 0, data },
		{ OPA_ATTR_SWITCH_CONGESTION_SETTING, 76, 0, 0, data },
		{ OPA_FILED_QUARANTINE, OPA_QUARANTINE_SIZE, 2, 0, data },
		{ OPA_ATTR_SC_TO_VLR, OPA_MAP_SIZE, 0, 0, data },
		{ OPA_ATTR_PORT_GROUP, OPA_BLOCK_SIZE, 0, 0, data },
	};
	struct module_reading reading = { .guid = rig->fabric->nodes[FIRST_LEAF].guid, .port = 1 };
	struct modules *modules = NULL;

	for (size_t at = 0; at < G_N_ELEMENTS(entries); at++)
		sa_rig_file(rig, FIRST_LEAF, entries[at]);
	modules_put(&modules, &reading);
	slot_publish(&rig->subnet.modules, modules);
}

static void check_answers(struct sa_rig *rig)
{
	for (const struct rig_mad *mad; (mad = sa_rig_take(rig));) {
		g_assert(field_get(mad->bytes + MAD_BASEHDR_SIZE, SA_KEY) == 0);
		g_assert(mad->length <= MAX(rig->policy->sa.reply_size, STL_MAX_MAD_DATA));
	}
	g_assert(sa_rig_figure(rig, "mlids") <= sa_rig_figure(rig, "groups"));
}

static void play(struct sa_rig *rig, uint8_t sender, uint8_t what, const uint8_t *bytes,
		 size_t size)
{
	g_autofree uint8_t *packet = g_memdup2(bytes, size);
	unsigned host = sender % rig->fabric->node_count;

	if (size >= MAD_BASEHDR_SIZE) {
		packet[offsetof(struct umad_hdr, mgmt_class)] =
			what & AS_TRAP ? UMAD_CLASS_SUBN_LID_ROUTED : UMAD_CLASS_SUBN_ADM;
		sa_rig_deliver(rig, sa_rig_host(rig, host)->lid, packet, size);
	}
	sa_rig_wait(rig, what & WAIT ? SECONDS(5) : 0);
	if (what & BOUNCE && host && sa_rig_host(rig, host)->number) {
		port_id port = port_id_of(rig->fabric, host, 1),
			peer = rig->fabric->ports[port].peer;

		fabric_disconnect(rig->fabric, port);
		sa_rig_publish(rig);
		fabric_connect(rig->fabric, port, peer);
		sa_rig_publish(rig);
	}
	if (what & RESTART)
		sa_rig_restart(rig);
	check_answers(rig);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;
	bool is_furnished = data[0] / DIALECT_COUNT % 2;
	struct sa_rig *rig = sa_rig_new("fattree2:4:2", data[0] % DIALECT_COUNT,
					is_furnished ? LIMITS PARTITIONS : LIMITS);

	if (is_furnished)
		furnish(rig);
	for (size_t at = 1, length; at + PREAMBLE <= size; at += PREAMBLE + length) {
		length = MIN(field_get(data + at, FIELD(2, 0, 16)), size - at - PREAMBLE);
		play(rig, data[at], data[at + 1], data + at + PREAMBLE, length);
	}
	sa_rig_free(rig);
	return 0;
}

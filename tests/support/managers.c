#include "tests/support/managers.h"

#include <infiniband/umad_sm.h>

#include "sm/daemon/protocol.h"

struct testbed *managers_bed(enum dialect dialect)
{
	return testbed_new("fattree2:4",
			   &(struct sim_options){ .dialect = dialect, .ipoib = true });
}

struct testbed_daemon *managers_add(struct testbed *bed, node_id host, unsigned priority,
				    const char *policy)
{
	struct testbed_options options = { .host = host, .priority = priority, .policy = policy };
	struct testbed_daemon *daemon = testbed_start(bed, &options);

	if (!testbed_settle(bed))
		g_error("the fabric did not settle:\n%s", testbed_events(daemon));
	return daemon;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): a tamperer may change the length */
static void remove_mark(G_GNUC_UNUSED void *context, uint8_t *mad, uint32_t *length)
{
	uint8_t *mark = memmem(mad, *length, "masm", 4);

	if (mark)
		memset(mark, 0, 6);
}

struct tamperer *managers_unmarker(struct tamperer *place)
{
	*place = (struct tamperer){ .change = remove_mark };
	return place;
}

uint64_t managers_guid(const struct testbed *bed, node_id host)
{
	return port_of(bed->fabric, host, 1)->guid;
}

uint64_t managers_count_sets(struct testbed *bed, uint16_t attribute)
{
	struct sim_stats stats;
	uint64_t count = 0;

	sim_stats(bed->sim, &stats);
	for (unsigned id = 0; id < SIM_ATTRIBUTES; id++)
		if (attribute ? id == attribute : id != UMAD_SM_ATTR_SM_INFO)
			count += stats.sets[id];
	return count;
}

GBytes *managers_lids(struct testbed *bed)
{
	struct fabric *fabric = sim_fabric(bed->sim);
	lid_t *lids = g_new(lid_t, fabric->port_count);
	GBytes *bytes = g_bytes_new_take(lids, fabric->port_count * sizeof(*lids));

	for (port_id port = 0; port < fabric->port_count; port++)
		lids[port] = fabric->ports[port].lid;
	shared_release(fabric);
	return bytes;
}

char *managers_status(struct testbed_daemon *daemon)
{
	json_auto_t *status = testbed_call(daemon, "status", NULL, NULL);

	return protocol_line(status);
}

static struct testbed *lasting[DIALECT_COUNT];

static void free_lasting(void)
{
	for_each_dialect(dialect)
		testbed_free(lasting[dialect]);
}

struct testbed_daemon *managers_lasting(enum dialect dialect, bool second)
{
	if (!lasting[dialect]) {
		for_each_dialect(each) {
			lasting[each] = managers_bed(each);
			managers_add(lasting[each], FIRST_HOST, 9, NULL);
			managers_add(lasting[each], LAST_HOST, 4, NULL);
		}
		atexit(free_lasting);
	}
	return lasting[dialect]->daemons->pdata[second];
}

#include "tests/support/incident.h"

#include <infiniband/umad_sm.h>

#include "ib/wire.h"
#include "sm/core/journal.h"

struct testbed_daemon *incident_start(struct testbed *bed, const char *policy)
{
	struct testbed_daemon *master =
		testbed_start(bed, &(struct testbed_options){ .policy = policy, .store = true });

	testbed_run_for(bed, SECONDS(5));
	return master;
}

struct testbed_daemon *incident_restart(struct testbed_daemon *master, const char *policy)
{
	struct testbed *bed = master->bed;

	testbed_kill(master);
	return incident_start(bed, policy);
}

void incident_power_cut(struct testbed *bed)
{
	for (node_id node = 0; node < bed->fabric->node_count; node++)
		sim_reboot(bed->sim, node);
}

void incident_order(struct testbed_daemon *master, const char *command, const char *arguments)
{
	struct error err;
	json_auto_t *result = testbed_call(master, command, arguments, &err);

	ck_assert_msg(result, "%s", err.text);
	ck_assert_msg(json_is_true(json_object_get(result, "complete")), "%s",
		      json_text_at(result, "warning"));
}

void incident_refused(struct testbed_daemon *master, const char *command, const char *arguments,
		      const char *why)
{
	struct error err;

	ck_assert_ptr_null(testbed_call(master, command, arguments, &err));
	ck_assert_contains(err.text, why);
}

uint64_t incident_port_field(struct testbed *bed, const char *port, uint32_t field)
{
	port_id id = testbed_port(bed, port);
	uint8_t data[SIM_ATTRIBUTE_MAX];
	uint32_t one_port = bed->fabric->dialect == DIALECT_OMNIPATH ? 1 << 24 : 0;

	ck_assert_int_gt(sim_read(bed->sim, id, UMAD_SM_ATTR_PORT_INFO,
				  one_port | bed->fabric->ports[id].number, data),
			 0);
	return field_get(data, field);
}

char *incident_problems(struct testbed_daemon *daemon, const char *kind)
{
	unsigned count;
	json_auto_t *problems = journal_problems(daemon->subnet->journal, UINT_MAX, &count);
	GString *texts = g_string_new(NULL);

	for (unsigned i = 0; i < count; i++)
		if (strcmp(json_text_at(json_array_get(problems, i), "kind"), kind) == 0)
			g_string_append_printf(texts, "%s\n",
					       json_text_at(json_array_get(problems, i), "text"));
	return g_string_free(texts, false);
}

/*
 * Polls agents whose replies are damaged. After a byte that picks the kind of agent, the input is
 * edits of 4 bytes: how many replies to let pass, what to do, where, and with what value.
 */
#include <glib.h>

#include "sm/pm/scrape.h"
#include "tests/support/pm_rig.h"

enum { EDIT_SIZE = 4, POLLS = 4, TID_AT = 8, TID_END = 16 };

struct edits {
	const uint8_t *at, *end;
	unsigned passed;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void damage(void *context, uint8_t *reply, uint32_t *length)
{
	struct edits *edits = context;

	for (; edits->end - edits->at >= EDIT_SIZE && edits->at[0] % 8 <= edits->passed;
	     edits->at += EDIT_SIZE, edits->passed = 0) {
		unsigned where = edits->at[2], run = edits->at[1] % 16;

		if (!run)
			*length = MAX(where, MAD_BASEHDR_SIZE);
		else if (where + run <= TID_AT || where >= TID_END)
			memset(reply + where, edits->at[3], run);
	}
	edits->passed++;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GString) text = g_string_new(NULL);
	struct edits edits = { data + 1, data + size, 0 };
	struct scrape *scrape;
	struct pm_rig *rig;

	if (!size)
		return 0;
	rig = pm_rig_new("fattree2:2", data[0] & 1, "");
	for (node_id node = 0; node < rig->fabric->node_count && data[0] & 2; node++)
		rig->agents[node].capabilities2 = 0;
	rig->tamper = damage;
	rig->context = &edits;
	pm_rig_poll(rig);
	for (unsigned poll = 1; poll < POLLS; poll++) {
		const struct readings *before = shared_hold(rig->readings);

		pm_rig_poll(rig);
		for (port_id port = 0; port < rig->fabric->port_count; port++)
			for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
				g_assert(rig->readings->ports[port].totals[counter] >=
					 before->ports[port].totals[counter]);
		shared_release(before);
	}
	json_decref(pm_rig_call(rig, "top", "{\"count\": 9}", NULL));
	scrape = scrape_new(&rig->subnet);
	scrape_write(scrape, text, SIZE_MAX);
	scrape_free(scrape);
	pm_rig_free(rig);
	return 0;
}

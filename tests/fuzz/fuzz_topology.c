/* Whatever is accepted is well formed, can be shown in every format, and reads back the same. */
#include <glib.h>

#include "ib/lids.h"
#include "ib/topology/topology.h"
#include "sm/view/diff.h"
#include "sm/view/figures.h"
#include "sm/view/view.h"
#include "tests/support/sample.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void exercise(struct fabric *fabric)
{
	struct view view = { .fabric = fabric };
	g_autofree char *text = sample_output(topology_write(fabric, out));
	g_autofree char *shown =
		sample_output(view_write_json(&view, out); view_write_dot(&view, out);
			      view_write_slurm(&view, out));
	struct fabric *again = NULL;

	g_assert(g_utf8_validate(shown, -1, NULL) && !strchr(shown, '\033'));
	for (port_id id = 0; id < fabric->port_count; id++) {
		const struct port *port = &fabric->ports[id];

		g_assert(port->peer == NO_PORT ||
			 (port->number && fabric->ports[port->peer].peer == id &&
			  rate_mbps(port->rate)));
		g_assert(!port_is_addressable(fabric, id) ||
			 fabric_find_port(fabric, port->guid) == id);
	}
	g_assert(topology_parse("again", text, DIALECT_INFINIBAND, &again, NULL) == 0);

	g_autofree char *text_again = sample_output(topology_write(again, out));
	json_auto_t *diff = diff_cabling(&(struct cabling_plan){ .fabric = fabric }, again, 0);

	g_assert(g_str_equal(text, text_again) && json_is_true(json_object_get(diff, "matches")));
	g_array_unref(figures_robustness(fabric).weak_points);
	lids_assign(fabric, &(struct lid_rules){ .lmc = 1 });
	shared_release(again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size);
	struct fabric *fabric = NULL;
	struct error err;

	if (topology_parse("fuzz", text, size % DIALECT_COUNT, &fabric, &err) == 0)
		exercise(fabric);
	else
		g_assert(g_utf8_validate(err.text, -1, NULL) && !strpbrk(err.text, "\033\n"));
	shared_release(fabric);
	return 0;
}

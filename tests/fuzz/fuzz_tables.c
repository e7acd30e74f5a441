/* Any dump is refused or judged. The text is tried as tables, as SLs and as lane maps. */
#include <glib.h>

#include "ib/lids.h"
#include "ib/topology/topology.h"
#include "sm/view/audit.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FILE *in = fmemopen((void *)data, size, "r");
	struct fabric *fabric = NULL;
	struct routes *routes = NULL;
	struct error err;

	if (!in || topology_load("torus:3:1", DIALECT_INFINIBAND, &fabric, &err))
		abort();
	lids_assign(fabric, &(struct lid_rules){ 0 });

	struct lane_dump *lanes = lane_dump_new(fabric);

	lane_dump_read_levels(lanes, in, "psl", &err);
	rewind(in);
	lane_dump_read_maps(lanes, in, "slvl", &err);
	rewind(in);
	if (dumps_read_tables(in, "lfts", fabric, &routes, &err) == 0) {
		json_auto_t *quick = audit(fabric, routes, &(struct audit_rules){ 0 });
		json_auto_t *slow = audit(fabric, routes, &(struct audit_rules){ .lanes = lanes });

		g_assert(quick && slow);
		g_assert(json_is_object(json_object_get(quick, "credit_loop")) ||
			 json_is_null(json_object_get(slow, "credit_loop")));
	}
	fclose(in);
	lane_dump_free(lanes);
	shared_release(routes);
	shared_release(fabric);
	return 0;
}

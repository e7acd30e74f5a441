#include "sm/sa/cables.h"

#include <infiniband/umad_sm.h>

#include "ib/attr_opa.h"
#include "sm/core/device.h"
#include "sm/core/modules.h"
#include "sm/sa/devices.h"

static const struct module_reading *reading_at(const struct modules *modules,
					       const struct fabric *fabric, port_id port)
{
	return modules_find(modules, node_of(fabric, port)->guid, fabric->ports[port].number);
}

/* The address and the length are no filters: they say which bytes to give, a block to a record. */
static void add_blocks(struct sa_request *request, port_id end, unsigned number,
		       const uint8_t *page)
{
	const struct sa_layout *layout = request->layout;
	const uint8_t *info =
		device_get(sa_device_of(request, end), UMAD_SM_ATTR_PORT_INFO, number, 0);
	unsigned address = sa_get(layout, request->data, "address");
	unsigned last = address + sa_get(layout, request->data, "last_offset");
	uint8_t record[SA_RECORD_MAX];

	for (; address <= last; address += OPA_BLOCK_SIZE) {
		unsigned size = MIN(last + 1 - address, OPA_BLOCK_SIZE);

		sa_start_record(request, layout, record, end, page + (address - MODULE_PAGE_SIZE),
				size);
		sa_put(layout, record, "port", number);
		sa_put(layout, record, "address", address);
		sa_put(layout, record, "last_offset", size - 1);
		sa_put(layout, record, "port_type", info ? field_get(info, OPA_PORT_TYPE) : 0);
		sa_add(request, record);
	}
}

static void visit_cables(struct sa *sa, struct sa_request *request, port_id end)
{
	const struct fabric *fabric = request->snapshot->fabric;
	const struct modules *modules = slot_hold(&sa->subnet->modules);
	struct sa_range ports = sa_ports_behind(request, end);

	for (unsigned number = ports.first; number <= ports.last; number++) {
		port_id port = port_id_of(fabric, fabric->ports[end].node, number),
			peer = fabric->ports[port].peer;
		const struct module_reading *reading = peer == NO_PORT ?
							       NULL :
						       reading_at(modules, fabric, port) ?:
							       reading_at(modules, fabric, peer);

		request->work++;
		if (reading)
			add_blocks(request, end, number, reading->upper_page);
	}
	shared_release(modules);
}

bool list_cables(struct sa *sa, struct sa_request *request)
{
	uint64_t address, last_offset;

	if (!sa_asks_for(request, "address", &address) ||
	    !sa_asks_for(request, "last_offset", &last_offset))
		return sa_fail(request, SA_STATUS(INSUF_COMPS));
	if (address < MODULE_PAGE_SIZE || address + last_offset >= 2 * MODULE_PAGE_SIZE)
		return sa_fail(request, SA_STATUS(REQ_INVALID));
	return sa_each_end_port(sa, request, visit_cables);
}

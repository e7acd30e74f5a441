/* devices: the records that describe the fabric, made from a snapshot. */
#pragma once

#include "sm/sa/state.h"

sa_list_t list_class_port_info, list_managers, list_fabric;
sa_visit_t visit_node, visit_ports, visit_links, visit_lft, visit_filed, visit_maps,
	visit_receive_maps, visit_congestion_table;

/* Visits each end port that the asker sees, or only the one that it names. */
bool sa_each_end_port(struct sa *sa, struct sa_request *request, sa_visit_t *visit);

struct sa_range {
	unsigned first, last;
};

/* Of the ports that an end port stands for (all of a switch's, or else itself), those asked for. */
struct sa_range sa_ports_behind(const struct sa_request *request, port_id end);
const struct device *sa_device_of(const struct sa_request *request, port_id port);
/* Starts a record about `end` that holds `size` bytes of a device's attribute. */
void sa_start_record(const struct sa_request *request, const struct sa_layout *layout,
		     uint8_t *record, port_id end, const uint8_t *body, size_t size);

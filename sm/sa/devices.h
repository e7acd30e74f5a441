/* devices: the records that describe the fabric, made from a snapshot. */
#pragma once

#include "sm/sa/state.h"

sa_list_t list_class_port_info, list_nodes, list_ports, list_links, list_managers, list_lfts,
	list_filed, list_maps, list_fabric, list_partitions;

/* Visits each end port that the asker sees, or only the one that it names. */
bool sa_each_end_port(struct sa *sa, struct sa_request *request,
		      void (*visit)(struct sa *sa, struct sa_request *request, port_id port));

/* devices: the records that describe the fabric, made from a snapshot. */
#pragma once

#include "sm/sa/state.h"

sa_list_t list_class_port_info, list_managers, list_fabric, list_partitions;
sa_visit_t visit_node, visit_ports, visit_links, visit_lft, visit_filed, visit_maps;

/* Visits each end port that the asker sees, or only the one that it names. */
bool sa_each_end_port(struct sa *sa, struct sa_request *request, sa_visit_t *visit);

/* host_index: the ports that a tenant's member stands for. A host is the first word of a
 * description. */
#pragma once

#include "ib/fabric.h"
#include "sm/policy/tenants/tenants.h"

/* It holds the fabric, which has the accepted names, and indexes it when a host is first sought. */
struct host_index *host_index_new(const struct fabric *fabric);
void host_index_free(struct host_index *hosts);
const struct fabric *host_index_fabric(const struct host_index *hosts);

/* Appends port GUIDs: a GUID's own, present or not, or that of each cabled port of a host. */
void host_index_find(struct host_index *hosts, const char *member, GArray *guids);
/* The host that has this port, or "". */
struct member_name host_index_name_of(const struct host_index *hosts, uint64_t port_guid);

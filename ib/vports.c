#include "ib/vports.h"

#include "ib/attr_ib.h"

struct vports vports_copy(const struct vports *vports)
{
	shared_hold(vports->by_host);
	shared_hold(vports->by_guid);
	shared_hold(vports->by_lid);
	return *vports;
}

void vports_clear(struct vports *vports)
{
	shared_release(vports->by_host);
	shared_release(vports->by_guid);
	shared_release(vports->by_lid);
	*vports = (struct vports){ 0 };
}

const struct vport *vports_find(const struct vports *vports, port_id id)
{
	return is_vport(id) ? trie_find(trie_find(vports->by_host, endpoint_host(id)),
					endpoint_index(id)) :
			      NULL;
}

static void withdraw(struct vports *vports, const struct vport *vport)
{
	if (vports_find_guid(vports, vport->guid) == vport)
		trie_put(&vports->by_guid, vport->guid, NULL);
	if (vports_find_lid(vports, vport->lid) == vport)
		trie_put(&vports->by_lid, vport->lid, NULL);
	vports->count--;
	vports->in_service -= vport_in_service(vport);
}

static void enter(struct vports *vports, const struct vport *vport)
{
	if (!vport->fault)
		trie_put(&vports->by_guid, vport->guid, vport);
	if (vport->own_lid && vport->lid && vport->state == PORT_ACTIVE &&
	    !vports_find_lid(vports, vport->lid)) {
		trie_put(&vports->by_lid, vport->lid, vport);
		vports->top = MAX(vports->top, vport->lid);
	}
	vports->count++;
	vports->in_service += vport_in_service(vport);
}

void vports_put(struct vports *vports, port_id id, const struct vport *vport)
{
	struct trie *of_host = shared_hold(trie_find(vports->by_host, endpoint_host(id)));
	const struct vport *old = vports_find(vports, id);

	if (old)
		withdraw(vports, old);
	if (vport)
		enter(vports, vport);
	trie_put(&of_host, endpoint_index(id), vport);
	trie_put(&vports->by_host, endpoint_host(id), of_host);
	shared_release(of_host);
}

struct comparison {
	trie_visitor *visit;
	void *context;
	port_id host;
};

static void visit_index(void *context, uint64_t index, const void *before, const void *after)
{
	const struct comparison *comparison = context;

	comparison->visit(comparison->context, vport_id(comparison->host, index), before, after);
}

static void visit_host(void *context, uint64_t host, const void *before, const void *after)
{
	((struct comparison *)context)->host = host;
	trie_compare(before, after, visit_index, context);
}

void vports_compare(const struct vports *before, const struct vports *after, trie_visitor *visit,
		    void *context)
{
	trie_compare(before->by_host, after->by_host, visit_host,
		     &(struct comparison){ visit, context, NO_PORT });
}

static void append(void *list, uint64_t key G_GNUC_UNUSED, const void *before G_GNUC_UNUSED,
		   const void *vport)
{
	g_ptr_array_add(list, (void *)vport);
}

static int by_id(const void *first, const void *second)
{
	const struct vport *const *a = first, *const *b = second;

	return ((*a)->id > (*b)->id) - ((*a)->id < (*b)->id);
}

GPtrArray *vports_list(const struct vports *vports, port_id host)
{
	GPtrArray *list = g_ptr_array_new();

	if (host == NO_PORT)
		vports_compare(&(struct vports){ 0 }, vports, append, list);
	else
		trie_compare(NULL, trie_find(vports->by_host, host), append, list);
	g_ptr_array_sort(list, by_id);
	return list;
}

struct name endpoint_name(const struct fabric *fabric, port_id endpoint)
{
	struct name name = port_name(fabric, endpoint_host(endpoint));
	size_t length = strlen(name.text);

	if (is_vport(endpoint))
		g_snprintf(name.text + length, sizeof(name.text) - length, "/%u",
			   endpoint_index(endpoint));
	return name;
}

bool port_can_virtualize(const struct fabric *fabric, port_id port)
{
	return fabric->ports[port].capabilities2 & IB_CAP2_VIRTUALIZATION &&
	       fabric->ports[port].capabilities & IB_CAP_MASK2 &&
	       fabric->dialect == DIALECT_INFINIBAND && node_of(fabric, port)->type == NODE_ADAPTER;
}

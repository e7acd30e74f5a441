/* Decides which virtual ports are served, and enters them in the model. */
#include "sm/sweep/model/lid_records.h"
#include "sm/sweep/virtual/private.h"

/* A host could show one GUID after another for ever. */
enum { WERE_UP_MAX = 1 << 18 };

static const struct vport *published(const struct guest *guest)
{
	return vports_find(&guest->host->virtual->model->vports, guest->id);
}

/* Another that shows this GUID may have it now. */
static void call_rivals(struct virtual *virtual, uint64_t guid)
{
	if (!g_hash_table_remove(virtual->contested, &guid))
		return;
	GHashTableIter all;
	void *id;

	g_hash_table_iter_init(&all, virtual->troubles[TROUBLE_DUPLICATE]);
	while (g_hash_table_iter_next(&all, &id, NULL)) {
		const struct vport *rival =
			vports_find(&virtual->model->vports, GPOINTER_TO_UINT(id));
		struct host *host = host_at(virtual, endpoint_host(GPOINTER_TO_UINT(id)));

		if (rival && host && rival->guid == guid)
			host_queue(host, LINE_URGENT, LOOK_STATES);
	}
}

static bool is_same_port(const struct vport *a, const struct vport *b)
{
	return a && b && a->guid == b->guid && a->fault == b->fault && a->own_lid == b->own_lid;
}

static bool keeps_the_same(const struct vport *a, const struct vport *b)
{
	return a->kept_count == b->kept_count &&
	       !memcmp(a->keys + a->key_count, b->keys + b->key_count,
		       a->kept_count * sizeof(uint16_t));
}

static bool lids_are_stale(const struct guest *guest, const struct vport *old,
			   const struct vport *next)
{
	if (!(old && old->own_lid) && !(next && next->own_lid))
		return false;
	return !old || !next || !is_same_port(old, next) ||
	       (next->state == PORT_ACTIVE && next->lid != guest_wanted_lid(guest) &&
		(next->lid != old->lid || old->state != PORT_ACTIVE));
}

/* `next` may be NULL. */
static void replace(struct guest *guest, const struct vport *next)
{
	struct virtual *virtual = guest->host->virtual;
	struct model *model = virtual->model;
	const struct vport *old = published(guest);
	bool same = is_same_port(old, next);

	if (!same || !keeps_the_same(old, next))
		model_regrant_endpoint(model, guest->id);
	if (lids_are_stale(guest, old, next))
		model_changed(model, CHANGE_VPORT_LID);
	if (old && !old->fault && !same)
		call_rivals(virtual, old->guid);
	vports_put(&model->vports, guest->id, next);
	model_changed(model, CHANGE_PUBLISHED);
}

void guest_withdraw(struct guest *guest)
{
	if (published(guest))
		replace(guest, NULL);
}

static size_t size_of(const struct vport *vport)
{
	return sizeof(*vport) + (vport->key_count + vport->kept_count) * sizeof(uint16_t);
}

static unsigned count_keys(const struct guest *guest)
{
	unsigned count = 0;

	for (unsigned at = 0; at < guest->key_capacity; at++)
		count += pkey_base(guest->keys[at]) != 0;
	return count;
}

static struct vport *describe(const struct guest *guest)
{
	const struct guest *holder = guest_lid_holder(guest);
	unsigned kept = guest->kept ? guest->kept->len : 0, held = count_keys(guest);
	struct vport *vport = g_malloc0(sizeof(*vport) + (held + kept) * sizeof(uint16_t));

	shared_init(vport, g_free);
	vport->id = guest->id;
	vport->guid = guest_guid(guest);
	vport->state = guest_state(guest);
	vport->fault = guest->fault;
	vport->capabilities = field_get(guest->info, VPORT_CAPABILITIES);
	vport->own_lid = holder == guest;
	vport->lid = holder ? guest_held_lid(holder) : 0;
	vport->lacks_lid = holder && !vport->lid;
	vport->node_guid = field_get(guest->node, VNODE_GUID);
	vport->partition_cap = field_get(guest->node, VNODE_PARTITION_CAP);
	vport->node_port = field_get(guest->node, VNODE_LOCAL_PORT);
	vport->node_port_count = field_get(guest->node, VNODE_PORT_COUNT);
	memcpy(vport->description, guest->description, sizeof(vport->description));
	for (unsigned at = 0; at < guest->key_capacity; at++)
		if (pkey_base(guest->keys[at]))
			vport->keys[vport->key_count++] = guest->keys[at];
	for (; vport->kept_count < kept; vport->kept_count++)
		vport->keys[held + vport->kept_count] =
			g_array_index(guest->kept, uint16_t, vport->kept_count);
	return vport;
}

static void enter(struct guest *guest)
{
	const struct vport *old = published(guest);
	struct vport *next = describe(guest);
	size_t first = offsetof(struct vport, id);

	if (!old || size_of(old) != size_of(next) ||
	    memcmp((const char *)old + first, (char *)next + first, size_of(next) - first) != 0)
		replace(guest, next);
	shared_release(next);
	for (enum vport_fault fault = VPORT_NO_GUID; fault <= VPORT_NOT_WANTED; fault++)
		trouble_note(guest->host->virtual, guest->id, (enum trouble)fault,
			     guest->fault == fault);
}

/* Only a judgement admits a new GUID. */
void guest_publish(struct guest *guest)
{
	if (published(guest) && published(guest)->guid == guest_guid(guest))
		enter(guest);
	else
		guest_withdraw(guest);
}

/* The other virtual port that has its GUID, or NULL. */
static struct guest *incumbent_of(const struct guest *guest)
{
	const struct virtual *virtual = guest->host->virtual;
	const struct vport *other = vports_find_guid(&virtual->model->vports, guest_guid(guest));

	return other && other->id != guest->id ?
		       guest_at(host_at(virtual, endpoint_host(other->id)),
				endpoint_index(other->id)) :
		       NULL;
}

/* A port that is away keeps its GUID, or a virtual one could take its partitions. */
static bool is_physical(const struct model *model, uint64_t guid)
{
	uint64_t key = htobe64(guid);
	g_autoptr(GBytes) lid = ledger_get(model->ledger, LEDGER_LID, &key, sizeof(key));

	return fabric_find_port(model->fabric, guid) != NO_PORT ||
	       fabric_find_node(model->fabric, guid) != NO_NODE ||
	       (lid && !lid_record_is_virtual(g_bytes_get_data(lid, NULL), g_bytes_get_size(lid)));
}

static void remember(GHashTable *set, uint64_t guid)
{
	if (!g_hash_table_contains(set, &guid))
		g_hash_table_add(set, g_memdup2(&guid, sizeof(guid)));
}

/* One that is up and holds no key has been refused before, perhaps by another manager. */
static bool is_working(const struct guest *guest)
{
	return guest_state(guest) == PORT_ACTIVE && (!guest_is_read(guest) || count_keys(guest));
}

/* Of two with one GUID the first keeps it, unless only the second is working. */
static enum vport_fault fault_of(const struct guest *guest)
{
	struct virtual *virtual = guest->host->virtual;
	struct guest *incumbent = incumbent_of(guest);

	if (!guest_guid(guest))
		return VPORT_NO_GUID;
	if (is_physical(virtual->model, guest_guid(guest)))
		return VPORT_DUPLICATE;
	if (!guest_is_wanted(guest))
		return VPORT_NOT_WANTED;
	if (!incumbent)
		return VPORT_SOUND;
	bool displaces = guest_is_read(guest) && is_working(guest) && !is_working(incumbent);

	if (displaces) {
		incumbent->fault = VPORT_DUPLICATE;
		enter(incumbent);
	}
	remember(virtual->contested, guest_guid(guest));
	return displaces ? VPORT_SOUND : VPORT_DUPLICATE;
}

static void judge(struct guest *guest)
{
	struct virtual *virtual = guest->host->virtual;

	trouble_note(virtual, guest->id, TROUBLE_UNPROVED, guest->mismatches == EAGER_TRIES);
	if (!guest->proved)
		return;
	guest->fault = fault_of(guest);
	if (!guest->fault && !vports_are_wanted(virtual) &&
	    g_hash_table_size(virtual->were_up) < WERE_UP_MAX)
		remember(virtual->were_up, guest_guid(guest));
	guest_inherit(guest);
	enter(guest);
}

/* All that has gone is taken out first, so that a machine that has moved is no duplicate. */
static void withdraw_stale(struct host *host)
{
	for (unsigned index = 0; index < host->guests->len; index++) {
		struct guest *guest = guest_at(host, index);

		if (guest && guest->shown == PORT_DOWN)
			guest_free(guest);
		else if (guest && published(guest) &&
			 (!guest->proved || published(guest)->guid != guest_guid(guest)))
			guest_withdraw(guest);
	}
	trouble_note(host->virtual, host->port, TROUBLE_UNPROVED, host->verdict == DISPROVED);
	trouble_note(host->virtual, host->port, TROUBLE_UNSUPPORTED,
		     host->verdict == UNSUPPORTED && vports_are_wanted(host->virtual));
}

/* The trap from the place that a machine has left may be late, or lost. */
static void ask_incumbents(const struct host *host)
{
	for_each_guest(host, guest) {
		struct guest *incumbent = guest->proved ? incumbent_of(guest) : NULL;

		if (!incumbent || incumbent->host->was_read ||
		    (published(guest) && published(guest)->fault == VPORT_DUPLICATE))
			continue;
		incumbent->host->look = MAX(incumbent->host->look, LOOK_PORTS);
		host_join_batch(incumbent->host);
		host_read(incumbent->host);
	}
}

static void take_shadowed_hosts(struct virtual *virtual)
{
	g_autoptr(GPtrArray) all = vports_list(&virtual->model->vports, NO_PORT);

	for (unsigned at = 0; at < all->len; at++) {
		const struct vport *vport = all->pdata[at];

		if (!vport->fault && is_physical(virtual->model, vport->guid))
			virtual_visit(virtual, vport->id);
	}
}

bool virtual_judge(struct virtual *virtual)
{
	GPtrArray *batch = virtual->batch;

	if (virtual->has_new_ports)
		take_shadowed_hosts(virtual);
	virtual->has_new_ports = false;
	inheritance_follow_policy(virtual);
	for (unsigned at = 0; at < batch->len; at++)
		withdraw_stale(batch->pdata[at]);
	for (unsigned at = 0; at < batch->len; at++)
		ask_incumbents(batch->pdata[at]);
	if (!exchange_is_idle(virtual->exchange))
		return false;
	for (unsigned at = 0; at < batch->len; at++)
		for_each_guest(batch->pdata[at], guest)
			if (is_vport(guest->id))
				judge(guest);
	return true;
}

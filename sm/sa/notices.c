#include "sm/sa/notices.h"

#include "ib/attr.h"
#include "ib/attr_vport.h"
#include "ib/smp.h"
#include "sm/sa/subscriptions.h"

enum {
	LOG_SIZE = 16384, /* more than the hosts of a large fabric, which may all come at once */
	FLIGHTS_MAX = 64,
	DOUBTFUL_FLIGHTS_MAX = 8, /* the kernel may allow only 16 in all */
	RETRIES = 3,
	TRAPS_PER_SECOND = 200,
	TRAPS_PER_HOST = 10,
	CHECKS_PER_STEP = 1024,
	NOTICE_MAX = 96,
	TYPE_SUBNET_MANAGEMENT = 3,
	PRODUCER_CLASS_MANAGER = 4,
};

#define WAIT_MIN MILLISECONDS(250)
#define WAIT_MAX SECONDS(2)

struct notice {
	uint8_t record[NOTICE_MAX]; /* in the fabric's own format */
	bool has_subject; /* it is one of the SA's own, about a GID */
	uint8_t subject[GID_SIZE];
	lid_t subject_lid;
	/* Who may hear: those who share a partition with `port`, or else the members of `pkey`. */
	const struct grants *grants;
	port_id port;
	uint16_t pkey;
};

struct flight {
	struct subscription *subscription; /* NULL once it has gone */
	uint32_t tid;
	uint64_t deadline;
};

struct notices {
	struct notice *log[LOG_SIZE];
	uint64_t first, end; /* the numbers of those in the log */
	bool unannounced; /* there are some that waiting subscriptions have not been told of */
	GQueue waiting, doubtful; /* for their turn; the second did not answer last time */
	unsigned group_listeners;
	struct flight flights[FLIGHTS_MAX];
	unsigned flight_count;
	uint64_t trap_second;
	unsigned traps;
	GHashTable *host_traps; /* in that second, by port */
};

static void trim(struct notices *notices, uint64_t first)
{
	for (; notices->first < first; notices->first++) {
		struct notice *notice = notices->log[notices->first % LOG_SIZE];

		shared_release(notice->grants);
		g_free(notice);
	}
}

void notices_start(struct sa *sa)
{
	sa->notices = g_new0(struct notices, 1);
	sa->notices->host_traps = g_hash_table_new(NULL, NULL);
}

void notices_stop(struct sa *sa)
{
	trim(sa->notices, sa->notices->end);
	g_hash_table_destroy(sa->notices->host_traps);
	g_clear_pointer(&sa->notices, g_free);
}

static bool listens_for_groups(const struct subscription *subscription)
{
	unsigned number = sa_get(sa_layout(subscription->identity.format, SA_INFORM_INFO),
				 subscription->identity.info, "trap");

	return number == UMAD_SM_MGID_CREATED_TRAP || number == UMAD_SM_MGID_DESTROYED_TRAP ||
	       number == UINT16_MAX;
}

void notices_welcome(struct sa *sa, struct subscription *subscription)
{
	sa->notices->group_listeners += listens_for_groups(subscription);
	subscription->next_notice = sa->notices->end;
}

void notices_forget(struct sa *sa, struct subscription *subscription)
{
	struct notices *notices = sa->notices;

	notices->group_listeners -= listens_for_groups(subscription);
	if (subscription->queue)
		g_queue_unlink(subscription->queue, &subscription->link);
	for (unsigned at = 0; at < notices->flight_count; at++)
		if (notices->flights[at].subscription == subscription)
			notices->flights[at].subscription = NULL;
}

static const struct sa_layout *native_layout(const struct sa *sa)
{
	return sa_layout(sa->subnet->dialect, SA_NOTICE);
}

/* NULL if nobody subscribes to anything. */
static struct notice *append(struct sa *sa, const struct snapshot *snapshot, port_id port)
{
	struct notices *notices = sa->notices;

	if (!sa->counts[SA_SUBSCRIPTIONS])
		return NULL;
	if (notices->end - notices->first == LOG_SIZE)
		trim(notices, notices->first + 1);
	struct notice *notice = g_new0(struct notice, 1);

	notice->grants = shared_hold(snapshot->grants);
	notice->port = port;
	notices->unannounced = true;
	return notices->log[notices->end++ % LOG_SIZE] = notice;
}

static void put_issuer(const struct sa *sa, struct notice *notice, port_id issuer)
{
	const struct port *port = &sa->snapshot->fabric->ports[issuer];

	sa_put(native_layout(sa), notice->record, "issuer_lid", port->lid);
	sa_write_gid(sa->snapshot, port->guid,
		     sa_bytes(native_layout(sa), notice->record, "issuer_gid"));
}

static void issue(const struct sa *sa, struct notice *notice, uint16_t number)
{
	const struct sa_layout *layout = native_layout(sa);

	notice->has_subject = true;
	sa_put(layout, notice->record, "generic", 1);
	sa_put(layout, notice->record, "type", TYPE_SUBNET_MANAGEMENT);
	sa_put(layout, notice->record, "producer", PRODUCER_CLASS_MANAGER);
	sa_put(layout, notice->record, "trap", number);
	put_issuer(sa, notice, sa->snapshot->self);
}

void notices_raise_port(struct sa *sa, uint16_t number, const struct snapshot *snapshot,
			port_id port, uint64_t guid)
{
	struct notice *notice = append(sa, snapshot, port);

	if (!notice)
		return;
	sa_write_gid(snapshot, guid, notice->subject);
	notice->subject_lid = snapshot_lid(snapshot, port);
	issue(sa, notice, number);
}

void notices_raise_group(struct sa *sa, uint16_t number, const uint8_t *mgid, uint16_t pkey)
{
	/* Groups come by the thousand, and every subscription looks at each notice in the log. */
	struct notice *notice =
		sa->notices->group_listeners ? append(sa, sa->snapshot, NO_PORT) : NULL;

	if (!notice)
		return;
	memcpy(notice->subject, mgid, GID_SIZE);
	notice->pkey = pkey;
	issue(sa, notice, number);
}

/* A host is announced only when it can answer those who hear of it. */
static void raise_missing(struct sa *sa, uint16_t number, const struct snapshot *having,
			  const struct snapshot *lacking)
{
	for (lid_t lid = 1; lid <= having->top; lid++) {
		port_id port = snapshot_port_by_lid(having, lid);

		if (!sa_in_service(having, port) || having->fabric->ports[port].lid != lid)
			continue;
		uint64_t guid = having->fabric->ports[port].guid;

		if (!sa_in_service(lacking, snapshot_find_guid(lacking, guid)))
			notices_raise_port(sa, number, having, port, guid);
	}
}

void notices_compare(struct sa *sa, const struct snapshot *old)
{
	if (!sa->counts[SA_SUBSCRIPTIONS])
		return;
	raise_missing(sa, UMAD_SM_GID_OUT_OF_SERVICE_TRAP, old, sa->snapshot);
	raise_missing(sa, UMAD_SM_GID_IN_SERVICE_TRAP, sa->snapshot, old);
}

/* A storm must not push other news out of the log, nor one host's use up the switches' share. */
static bool may_forward(struct sa *sa, port_id issuer)
{
	struct notices *notices = sa->notices;
	void *key = GUINT_TO_POINTER(issuer);

	if (notices->trap_second != sa->now / SECONDS(1)) {
		notices->trap_second = sa->now / SECONDS(1);
		notices->traps = 0;
		g_hash_table_remove_all(notices->host_traps);
	}
	if (sa->snapshot->fabric->ports[issuer].number) {
		unsigned count = GPOINTER_TO_UINT(g_hash_table_lookup(notices->host_traps, key));

		if (count == TRAPS_PER_HOST)
			return false;
		g_hash_table_insert(notices->host_traps, key, GUINT_TO_POINTER(count + 1));
	}
	return notices->traps++ < TRAPS_PER_SECOND;
}

void notices_hear_trap(struct sa *sa, const Mai_t *trap)
{
	const struct sa_layout *layout = native_layout(sa);
	uint8_t record[NOTICE_MAX] = { 0 };
	enum dialect dialect = sa->subnet->dialect;
	unsigned offset = smp_data_offset(dialect, trap->base.mclass);
	port_id issuer = trap->addrInfo.slid ?
				 snapshot_port_by_lid(sa->snapshot, trap->addrInfo.slid) :
				 sa->snapshot->self;

	if (issuer == NO_PORT || trap->base.aid != UMAD_ATTR_NOTICE ||
	    trap->base.bversion != smp_format(dialect)->base_version ||
	    mai_data_size(trap) <= offset)
		return;
	memcpy(record, mai_data(trap) + offset,
	       MIN(mai_data_size(trap) - offset, attr_layout(dialect)->notice.size));
	unsigned number = sa_get(layout, record, "generic") ? sa_get(layout, record, "trap") : 0;

	/* These would tell of a virtual port to whoever sees its host. */
	if (dialect == DIALECT_INFINIBAND && vport_trap_of(record))
		return;
	/* Only the SA says which ports and groups there are. */
	if (number >= UMAD_SM_GID_IN_SERVICE_TRAP && number <= UMAD_SM_MGID_DESTROYED_TRAP)
		return;
	struct notice *notice = may_forward(sa, issuer) ? append(sa, sa->snapshot, issuer) : NULL;

	if (!notice)
		return;
	/* The key that a port refused may be ours, and right for every other port. */
	if (number == UMAD_SM_BAD_MKEY_TRAP)
		memset(sa_bytes(layout, record, "details") + sa_format(dialect)->notice_m_key, 0,
		       sizeof(uint64_t));
	memcpy(notice->record, record, sizeof(record));
	put_issuer(sa, notice, issuer);
}

static bool is_any(const struct sa_layout *layout, const uint8_t *info, const char *name)
{
	return sa_get(layout, info, name) == field_max(sa_element(sa_field(layout, name), 0));
}

/* A subscriber may name the issuer, or the port or group that the notice is about. */
static bool is_about(const struct sa *sa, const struct sa_layout *layout, const uint8_t *info,
		     const struct notice *notice)
{
	static const uint8_t no_gid[GID_SIZE];
	const uint8_t *gid = sa_bytes(layout, info, "gid");
	const uint8_t *issuer = sa_bytes(native_layout(sa), notice->record, "issuer_gid");
	lid_t lid = sa_get(native_layout(sa), notice->record, "issuer_lid");
	lid_t first = sa_get(layout, info, "first_lid");
	lid_t last = sa_get(layout, info, "last_lid") ?: first;

	if (memcmp(gid, no_gid, GID_SIZE) != 0)
		return memcmp(gid, issuer, GID_SIZE) == 0 ||
		       memcmp(gid, notice->subject, GID_SIZE) == 0;
	return first >= LID_PERMISSIVE || (lid >= first && lid <= last) ||
	       (notice->subject_lid && notice->subject_lid >= first && notice->subject_lid <= last);
}

static bool wants(const struct sa *sa, const struct subscription *subscription, port_id port,
		  const struct notice *notice)
{
	static const char *const filters[] = { "trap", "type", "producer" };
	const struct sa_layout *layout = sa_layout(subscription->identity.format, SA_INFORM_INFO);
	const struct sa_layout *native = native_layout(sa);
	const uint8_t *info = subscription->identity.info;
	bool generic = sa_get(native, notice->record, "generic");

	for (size_t at = 0; at < G_N_ELEMENTS(filters); at++)
		if (sa_get(layout, info, filters[at]) !=
			    sa_get(native, notice->record, filters[at]) &&
		    !is_any(layout, info, filters[at]))
			return false;
	if (sa_get(layout, info, "generic") != generic || !is_about(sa, layout, info, notice) ||
	    (generic && is_security_trap(sa_get(native, notice->record, "trap")) &&
	     !subscription->address.trusted))
		return false;
	return notice->port == NO_PORT ? grants_membership(notice->grants, port, notice->pkey) :
					 grants_shared_key(notice->grants, port, notice->port);
}

static void write_report(const struct sa *sa, enum dialect format, const struct notice *notice,
			 Mai_t *mad)
{
	const struct sa_layout *layout = sa_layout(format, SA_NOTICE);
	uint8_t *record = mad->data + SA_HEADER_SIZE,
		*details = sa_bytes(layout, record, "details");

	mad->base = (Mad_t){ sa_format(format)->base_version, UMAD_CLASS_SUBN_ADM,
			     sa_format(format)->class_version, UMAD_METHOD_REPORT,
			     .aid = UMAD_ATTR_NOTICE };
	mad->datasize = SA_HEADER_SIZE + layout->size;
	field_put(mad->data, SA_RECORD_WORDS, sa_stride(layout) / 8);
	sa_translate(native_layout(sa), notice->record, layout, record);
	/* A device's details have no counterpart in the other format. */
	if (format != sa->subnet->dialect)
		memset(details, 0, sa_field(layout, "details")->bits / 8);
	if (notice->has_subject)
		memcpy(details + sa_format(format)->notice_gid, notice->subject, GID_SIZE);
}

static void send_report(struct sa *sa, struct subscription *subscription, port_id port,
			const struct notice *notice)
{
	const struct subscription_address *to = &subscription->address;
	enum dialect format = subscription->identity.format;
	uint64_t wait = CLAMP(UINT64_C(4) << MIN(to->response_time, 31), WAIT_MIN, WAIT_MAX);
	Mai_t mad = {
		.active = MAI_ACT_BASE | MAI_ACT_DATA | MAI_ACT_DATASIZE | MAI_ACT_ADDRINFO |
			  (to->has_grh ? MAI_ACT_GRH : 0),
		.addrInfo = { .dlid = snapshot_lid(sa->snapshot, port),
			      .sl = to->sl,
			      .destqp = sa_get(sa_layout(format, SA_INFORM_INFO),
					       subscription->identity.info, "qp") },
		.path = { .hop_limit = to->hop_limit, .traffic_class = to->traffic_class },
	};
	uint16_t pkey = to->pkey[0] << 8 | to->pkey[1];

	/* The management key is 0 to MAI, which then sends as a full member. */
	mad.addrInfo.pkey = (pkey & ~PKEY_FULL) == PKEY_DEFAULT ? 0 : pkey;
	memcpy(mad.path.gid, to->gid, GID_SIZE);
	write_report(sa, format, notice, &mad);
	if (mai_request(sa->reports, &mad, wait, RETRIES) != VSTATUS_OK) {
		sa_count(sa, SA_REPORTS_LOST, 1);
		return;
	}
	subscription->in_flight = true;
	sa->notices->flights[sa->notices->flight_count++] =
		(struct flight){ subscription, mad.base.tid, sa->now + wait * (RETRIES + 2) };
}

static void wait_for_turn(struct notices *notices, struct subscription *subscription)
{
	if (subscription->queue || subscription->in_flight ||
	    subscription->next_notice == notices->end)
		return;
	subscription->link.data = subscription;
	subscription->queue = subscription->deaf ? &notices->doubtful : &notices->waiting;
	g_queue_push_tail_link(subscription->queue, &subscription->link);
}

static void land(struct sa *sa, unsigned index, bool answered)
{
	struct notices *notices = sa->notices;
	struct subscription *subscription = notices->flights[index].subscription;

	notices->flights[index] = notices->flights[--notices->flight_count];
	sa_count(sa, answered ? SA_REPORTS_DELIVERED : SA_REPORTS_LOST, 1);
	if (!subscription)
		return;
	/* Twice unanswered, it gives up its backlog, which would hold a flight for hours. */
	if (!answered && subscription->deaf)
		subscription->next_notice = notices->end;
	subscription->in_flight = false;
	subscription->deaf = !answered;
	wait_for_turn(notices, subscription);
}

void notices_hear_answer(struct sa *sa, const Mai_t *answer)
{
	for (unsigned at = 0; at < sa->notices->flight_count; at++)
		if (sa->notices->flights[at].tid == MAI_MASK_TID(answer->base.tid)) {
			land(sa, at, answer->type != MAI_TYPE_ERROR);
			return;
		}
}

/* Looks at up to `budget` notices for one that it wants. Returns the budget that is left. */
static unsigned take_turn(struct sa *sa, struct subscription *subscription, unsigned budget)
{
	struct notices *notices = sa->notices;
	port_id port = snapshot_find_guid(sa->snapshot, subscriber_guid(subscription));

	if (subscription->next_notice < notices->first) {
		sa_count(sa, SA_REPORTS_LOST, 1);
		subscription->next_notice = notices->first;
	}
	for (; budget && !subscription->in_flight && subscription->next_notice < notices->end;
	     budget--) {
		const struct notice *notice = notices->log[subscription->next_notice++ % LOG_SIZE];

		if (port != NO_PORT && wants(sa, subscription, port, notice))
			send_report(sa, subscription, port, notice);
	}
	wait_for_turn(notices, subscription);
	return budget;
}

/* Programs that have died leave subscriptions behind, and these must not hold every flight. */
static GQueue *next_queue(struct notices *notices)
{
	if (notices->doubtful.length && notices->flight_count < DOUBTFUL_FLIGHTS_MAX)
		return &notices->doubtful;
	return notices->waiting.length && notices->flight_count < FLIGHTS_MAX ? &notices->waiting :
										NULL;
}

/* Also frees what all have seen, since a notice holds the grants of a whole fabric. */
static void announce(struct sa *sa)
{
	struct notices *notices = sa->notices;
	uint64_t needed = notices->end;

	for (GTreeNode *node = g_tree_node_first(subscriptions_all(sa)); node;
	     node = g_tree_node_next(node)) {
		struct subscription *subscription = g_tree_node_value(node);

		wait_for_turn(notices, subscription);
		needed = MIN(needed, subscription->next_notice);
	}
	trim(notices, needed);
	notices->unannounced = false;
}

uint64_t notices_deliver(struct sa *sa)
{
	struct notices *notices = sa->notices;
	uint64_t next = NEVER;

	for (unsigned at = notices->flight_count; at--;)
		if (notices->flights[at].deadline <= sa->now)
			land(sa, at, false);
	if (notices->unannounced)
		announce(sa);
	for (unsigned budget = CHECKS_PER_STEP; next_queue(notices);) {
		if (!budget)
			return 0;
		struct subscription *subscription =
			g_queue_pop_head_link(next_queue(notices))->data;

		subscription->queue = NULL;
		budget = take_turn(sa, subscription, budget);
	}
	for (unsigned at = 0; at < notices->flight_count; at++)
		next = MIN(next, notices->flights[at].deadline);
	if (!notices->flight_count)
		trim(notices, notices->end);
	return next;
}

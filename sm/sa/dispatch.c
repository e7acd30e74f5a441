#include "sm/sa/dispatch.h"

#include "sm/core/device.h"
#include "sm/policy/grants/members.h"
#include "sm/sa/aliases.h"
#include "sm/sa/cables.h"
#include "sm/sa/device_groups.h"
#include "sm/sa/devices.h"
#include "sm/sa/joins.h"
#include "sm/sa/native.h"
#include "sm/sa/partitions.h"
#include "sm/sa/paths.h"
#include "sm/sa/routes.h"
#include "sm/sa/services.h"
#include "sm/sa/subscriptions.h"

enum {
	SLICE = 1024, /* candidates, or about a tenth of a millisecond */
	WORK_MAX = 1 << 24,
	USUAL_ROOM = UMAD_LEN_SA_DATA,
	SPARES_MAX = 256,
	REQUEST_MAX = MULTIPATH_GIDS + 2 * UINT8_MAX * GID_SIZE,
};

#define MATCH_CAPABILITY_SUBSET 0x80000000

static const struct handler {
	sa_list_t *list;
	sa_visit_t *visit; /* in place of `list`, for records that go by end port */
	sa_change_t *set, *delete;
} handlers[SA_RECORD_COUNT] = {
	[SA_CLASS_PORT_INFO] = { .list = list_class_port_info },
	[SA_INFORM_INFO] = { .set = set_inform_info },
	[SA_NODE] = { .visit = visit_node },
	[SA_PORT] = { .visit = visit_ports },
	[SA_SWITCH] = { .visit = visit_filed },
	[SA_LINK] = { .visit = visit_links },
	[SA_MANAGER] = { .list = list_managers },
	[SA_LFT] = { .visit = visit_lft },
	[SA_MFT] = { .visit = visit_filed },
	[SA_PKEYS] = { .visit = visit_filed },
	[SA_SL_TO_VL] = { .visit = visit_maps },
	[SA_ARBITRATION] = { .visit = visit_filed },
	[SA_GUIDS] = { .visit = visit_guids, .set = set_guids, .delete = delete_guids },
	[SA_SERVICE] = { .list = list_services, .set = set_service, .delete = delete_service },
	[SA_SUBSCRIPTION] = { .list = list_subscriptions },
	[SA_MEMBER] = { .list = list_members, .set = join_group, .delete = leave_group },
	[SA_PATH] = { .list = list_paths },
	[SA_MULTIPATH] = { .list = list_multipaths },
	[SA_SC_TO_SC] = { .visit = visit_maps },
	[SA_SL_TO_SC] = { .visit = visit_filed },
	[SA_SC_TO_SL] = { .visit = visit_filed },
	[SA_SC_TO_VLT] = { .visit = visit_filed },
	[SA_SC_TO_VLNT] = { .visit = visit_filed },
	[SA_SC_TO_VLR] = { .visit = visit_receive_maps },
	[SA_BUFFERS] = { .visit = visit_filed },
	[SA_FABRIC] = { .list = list_fabric },
	[SA_PARTITION] = { .list = list_partitions },
	[SA_TRACE] = { .list = list_trace },
	[SA_CABLE] = { .list = list_cables },
	[SA_PORT_GROUPS] = { .visit = visit_filed },
	[SA_PORT_GROUP_LFT] = { .visit = visit_filed },
	[SA_CONGESTION] = { .visit = visit_filed },
	[SA_SWITCH_CONGESTION] = { .visit = visit_filed },
	[SA_PORT_CONGESTION] = { .visit = visit_filed },
	[SA_HOST_CONGESTION] = { .visit = visit_filed },
	[SA_CONGESTION_TABLE] = { .visit = visit_congestion_table },
	[SA_QUARANTINE] = { .visit = visit_filed },
	[SA_GROUP_NAME] = { .list = list_group_names },
	[SA_GROUP_MEMBER] = { .list = list_group_members },
	[SA_DEVICE_TREE] = { .visit = visit_device_tree },
	[SA_SWITCH_COST] = { .visit = visit_costs },
};

static bool has_method(enum sa_record type, uint8_t method)
{
	switch (method) {
	case UMAD_METHOD_GET:
	case UMAD_SA_METHOD_GET_TABLE:
		return (handlers[type].list || handlers[type].visit) && type != SA_MULTIPATH &&
		       type != SA_TRACE;
	case UMAD_SA_METHOD_GET_TRACE_TABLE:
		return type == SA_TRACE;
	case UMAD_SA_METHOD_GET_MULTI:
		return type == SA_MULTIPATH;
	case UMAD_METHOD_SET:
		return handlers[type].set;
	case UMAD_SA_METHOD_DELETE:
		return handlers[type].delete;
	default:
		return false;
	}
}

/* NULL unless a request in that format has to be translated. */
static const struct sa_layout *translated_layout(enum dialect format, enum sa_record type)
{
	return format == DIALECT_OMNIPATH ? native_layout(type) : NULL;
}

static uint16_t classify(enum dialect dialect, const Mad_t *base, enum dialect *format,
			 enum sa_record *type)
{
	*format = base->bversion == sa_format(dialect)->base_version ? dialect : DIALECT_INFINIBAND;
	if (base->bversion != sa_format(*format)->base_version ||
	    base->cversion != sa_format(*format)->class_version)
		return UMAD_STATUS_BAD_VERSION;
	for (*type = 0; *type < SA_RECORD_COUNT; ++*type) {
		const struct sa_layout *layout =
			translated_layout(*format, *type) ?: &sa_format(*format)->layouts[*type];

		if (base->aid && base->aid == layout->attribute &&
		    has_method(*type, base->method) && sa_serves(dialect, *format, *type))
			return 0;
	}
	return UMAD_STATUS_ATTR_NOT_SUPPORTED;
}

static bool changes(const struct sa_request *request)
{
	return request->base.method == UMAD_METHOD_SET ||
	       request->base.method == UMAD_SA_METHOD_DELETE;
}

/* A query in Omni-Path's format may end with the last field that it names. */
static bool is_whole(const struct sa_request *request, const struct sa_layout *layout)
{
	return request->size >= layout->size ||
	       (!changes(request) &&
		request->size >= sa_size_needed(layout, request->pattern.components));
}

/* Most requests get the same room, so that one can take over another's memory. */
static struct sa_request *allocate(struct sa *sa, unsigned room)
{
	if (room <= USUAL_ROOM && sa->spares.length)
		return g_queue_pop_head_link(&sa->spares)->data;
	return g_malloc(sizeof(struct sa_request) + MAX(room, USUAL_ROOM));
}

/* The layout in which a request comes. */
static const struct sa_layout *asked_layout(enum dialect format, enum sa_record type)
{
	return type == SA_TRACE		       ? sa_layout(DIALECT_INFINIBAND, SA_PATH) :
	       translated_layout(format, type) ?:
						 sa_layout(format, type);
}

/* The one in which its answer is made. */
static const struct sa_layout *answer_layout(enum dialect format, enum sa_record type)
{
	return sa_layout(translated_layout(format, type) ? DIALECT_INFINIBAND : format,
			 type == SA_MULTIPATH ? SA_PATH : type);
}

static uint16_t translate(struct sa_request *request)
{
	uint8_t record[SA_RECORD_MAX];

	return native_read(request, memcpy(record, request->data, request->native->size));
}

struct sa_request *request_parse(struct sa *sa, const Mai_t *mad)
{
	uint32_t size = mai_data_size(mad);
	enum sa_record type = SA_RECORD_COUNT;
	enum dialect format;

	if (mad->base.method == UMAD_METHOD_REPORT)
		return NULL;
	if (size < SA_HEADER_SIZE) {
		sa_count(sa, SA_MALFORMED, 1);
		return NULL;
	}
	uint16_t status = classify(sa->subnet->dialect, &mad->base, &format, &type);
	const struct sa_layout *layout = status ? NULL : asked_layout(format, type);
	unsigned wanted = !layout ? 0 : type == SA_MULTIPATH ? REQUEST_MAX : layout->size;
	unsigned kept = MIN(size - SA_HEADER_SIZE, wanted),
		 room = MAX(kept, layout ? layout->size : 0);
	struct sa_request *request = allocate(sa, room);

	*request = (struct sa_request){
		.link.data = request,
		.active = mad->active & (MAI_ACT_ADDRINFO | MAI_ACT_PATH | MAI_ACT_GRH),
		.base = mad->base,
		.address = mad->addrInfo,
		.path = mad->path,
		.arrived = sa->now,
		.format = format,
		.type = type,
		.layout = layout ? answer_layout(format, type) : NULL,
		.native = layout ? translated_layout(format, type) : NULL,
		.pattern = { request->data, field_get(mai_data(mad), SA_COMPONENTS),
			     mad->base.amod & MATCH_CAPABILITY_SUBSET },
		.size = kept,
	};
	memcpy(request->header, mai_data(mad), SA_HEADER_SIZE);
	memcpy(request->data, mai_data(mad) + SA_HEADER_SIZE, kept);
	memset(request->data + kept, 0, room - kept);
	request->status = status ?: is_whole(request, layout) ? 0 : SA_STATUS(REQ_INVALID);
	if (request->native)
		request->status = translate(request) ?: request->status;
	if (request->status && status != UMAD_STATUS_ATTR_NOT_SUPPORTED)
		sa_count(sa, SA_MALFORMED, 1);
	return request;
}

void request_pause(struct sa_request *request)
{
	g_clear_pointer(&request->members, members_free);
	shared_release(request->snapshot);
	shared_release(request->capacities);
	request->snapshot = NULL;
	request->capacities = NULL;
	request->reply = NULL;
}

void request_free(struct sa *sa, struct sa_request *request)
{
	request_pause(request);
	if (sa->spares.length < SPARES_MAX)
		g_queue_push_head_link(&sa->spares, &request->link);
	else
		g_free(request);
}

void request_free_spares(struct sa *sa)
{
	while (sa->spares.length)
		g_free(g_queue_pop_head_link(&sa->spares)->data);
}

bool request_is_authentic(const struct sa_request *request, const struct snapshot *snapshot)
{
	uint64_t key = field_get(request->header, SA_KEY);

	return !key || key == snapshot->policy->secrets.sa_key;
}

/* The switch decides who may hold the full key, so the port's own table is the authority. */
static bool holds_management_key(const struct snapshot *snapshot, port_id id)
{
	const struct port *port = &snapshot->fabric->ports[id];
	const uint8_t *keys =
		device_get(snapshot->devices[port->node], UMAD_SM_ATTR_PKEY_TABLE, port->number, 0);

	for (unsigned at = 0; keys && at < KEYS_FIXED_MAX; at++)
		if (field_get(keys, field_at(FIELD(0, 0, 16), at)) == (PKEY_DEFAULT | PKEY_FULL))
			return true;
	return id == snapshot->self;
}

void request_begin(struct sa *sa, struct sa_request *request, port_id from, GByteArray *reply)
{
	bool guarded = sa_format(sa->subnet->dialect)->trusts_management_key;

	request->snapshot = shared_hold(sa->snapshot);
	request->from = from;
	request->has_key = field_get(request->header, SA_KEY);
	request->sees_all = guarded && holds_management_key(sa->snapshot, from);
	request->reply = g_byte_array_set_size(reply, SA_HEADER_SIZE);
	request->count = request->cursor = request->work = 0;
	if (request->status)
		return;
	if (guarded && !request->sees_all &&
	    !(sa_format(request->format)->open & SA_BIT(request->type)))
		request->status = SA_STATUS(REQ_DENIED);
	else if (request->type == SA_PKEYS && !sa_is_trusted(request))
		request->status = SA_STATUS(REQ_INVALID);
	else if (request->native)
		request->status = native_resolve(request);
}

bool request_run(struct sa *sa, struct sa_request *request)
{
	if (request->status)
		return true;
	const struct handler *handler = &handlers[request->type];

	if (changes(request)) {
		request->status =
			(request->base.method == UMAD_METHOD_SET ? handler->set :
								   handler->delete)(sa, request);
		return true;
	}
	request->slice_end = request->work + SLICE;
	bool done = handler->visit ? sa_each_end_port(sa, request, handler->visit) :
				     handler->list(sa, request);

	if (done || request->status) {
		if (!request->count && request->base.method == UMAD_METHOD_GET)
			request->status = request->status ?: SA_STATUS(NO_RECORDS);
		return true;
	}
	if (request->work >= WORK_MAX)
		request->status = SA_STATUS(NO_RESOURCES);
	return request->status;
}

bool request_gets_table(const struct sa_request *request)
{
	return !request->status && (request->base.method == UMAD_SA_METHOD_GET_TABLE ||
				    request->base.method == UMAD_SA_METHOD_GET_TRACE_TABLE ||
				    request->base.method == UMAD_SA_METHOD_GET_MULTI);
}

static uint8_t answering_method(uint8_t method)
{
	return (method == UMAD_METHOD_SET		 ? UMAD_METHOD_GET :
		method == UMAD_SA_METHOD_GET_TRACE_TABLE ? UMAD_SA_METHOD_GET_TABLE :
							   method) |
	       UMAD_METHOD_RESP_MASK;
}

/* The request's own record, or what a change has made of it. Returns its size. */
static unsigned echo(const struct sa_request *request, uint8_t *record)
{
	unsigned size = MIN(request->size, UMAD_LEN_SA_DATA);

	if (!request->native) {
		memcpy(record, request->data, size);
		return size;
	}
	native_write(request, request->data, record);
	return request->native->size;
}

void request_answer(struct sa_request *request, Mai_t *mad)
{
	bool is_table = request_gets_table(request);
	const struct sa_layout *layout = sa_wire_layout(request);
	uint8_t *header = is_table ? request->reply->data : mad->data;

	mad->active = request->active | MAI_ACT_BASE | MAI_ACT_DATA | MAI_ACT_DATASIZE;
	mad->addrInfo = request->address;
	mad->path = request->path;
	mad->base = request->base;
	mad->base.method = answering_method(request->base.method);
	mad->base.status = request->status;
	memset(header, 0, SA_HEADER_SIZE);
	field_put(header, SA_COMPONENTS,
		  request->native ? field_get(request->header, SA_COMPONENTS) :
				    request->pattern.components);
	if (field_get(request->header, SA_MARK) == MARK_ASKS)
		field_put(header, SA_MARK, MARK_ANSWERS);
	if (!request->status && (request->count || !is_table))
		field_put(header, SA_RECORD_WORDS, sa_stride(layout) / 8);
	if (request->status || changes(request)) {
		mad->datasize = SA_HEADER_SIZE + echo(request, mad->data + SA_HEADER_SIZE);
		return;
	}
	if (!is_table) {
		memcpy(mad->data + SA_HEADER_SIZE, request->reply->data + SA_HEADER_SIZE,
		       layout->size);
		mad->datasize = SA_HEADER_SIZE + layout->size;
		return;
	}
	rmpp_start_transfer(header);
	mad->base.aid = layout->attribute;
	mad->active |= MAI_ACT_PAYLOAD;
	mad->datasize = 0;
	mad->payload = request->reply->data;
	mad->payload_size = request->reply->len;
}

#include "sm/pm/pa/query.h"

#include <infiniband/umad_sa.h>

#include "ib/attr_opa.h"
#include "sm/pm/poller.h"
#include "sm/policy/policy.h"

enum {
	NONE = -1,
	RESPONSE_TIME = 18, /* about a second */
	GET = UMAD_METHOD_GET,
	SET = UMAD_METHOD_SET,
	TABLE = UMAD_SA_METHOD_GET_TABLE,
	GROUP_REQUEST = PA_GROUP_IMAGE_AT + PA_IMAGE_ID_SIZE,
	VF_REQUEST = PA_VF_IMAGE_AT + PA_IMAGE_ID_SIZE,
};

uint8_t *pa_add_record(struct pa_query *query)
{
	unsigned at = query->records->len;

	g_byte_array_set_size(query->records, at + query->record_size);
	return memset(query->records->data + at, 0, query->record_size);
}

void pa_write_name(uint8_t *field, const char *name)
{
	const char *end;

	g_utf8_validate_len(name, strnlen(name, PA_NAME_SIZE - 1), &end);
	memcpy(field, name, end - name);
}

static uint16_t class_port_info(struct pa_query *query)
{
	uint8_t *info = pa_add_record(query);

	field_put(info, PA_CPI_BASE_VERSION, OPA_VERSION);
	field_put(info, PA_CPI_CLASS_VERSION, OPA_VERSION);
	field_put(info, PA_CPI_CAPABILITIES, PA_CAPABILITIES);
	field_put(info, PA_CPI_RESPONSE_TIME, RESPONSE_TIME);
	return 0;
}

static uint16_t pm_config(struct pa_query *query)
{
	const struct policy *policy = slot_hold(&query->state->subnet->policy);
	uint8_t *config = pa_add_record(query);
	uint64_t bytes;

	field_put(config, PA_CONFIG_INTERVAL, MAX(policy->pm.interval / SECONDS(1), 1));
	field_put(config, PA_CONFIG_CLIENTS, FREEZES_MAX);
	field_put(config, PA_CONFIG_IMAGES, images_room(query->image->readings, &bytes));
	field_put(config, PA_CONFIG_MEMORY, bytes);
	field_put(config, PA_CONFIG_FREEZES, FREEZES_MAX);
	field_put(config, PA_CONFIG_LEASE, FREEZE_LEASE / SECONDS(1));
	field_put(config, PA_CONFIG_FLAGS,
		  PA_POLLS_VLS | PA_POLLS_HOSTS |
			  (policy->pm.clear_counters ? PA_CLEARS_NARROW_COUNTERS : 0));
	field_put(config, PA_CONFIG_ATTEMPTS, POLLER_ATTEMPTS);
	field_put(config, PA_CONFIG_TIMEOUT, POLLER_TIMEOUT / MILLISECONDS(1));
	field_put(config, PA_CONFIG_PARALLEL_NODES, policy->pm.window);
	field_put(config, PA_CONFIG_BATCH, POLLER_PER_AGENT);
	field_put(config, PA_CONFIG_CLEAR_EIGHTHS, 6);
	pa_write_scoring(config);
	shared_release(policy);
	return 0;
}

static uint16_t freeze(struct pa_query *query)
{
	const struct image *frozen = images_freeze(&query->state->images, query->image, query->now);

	if (!frozen)
		return PA_NO_RESOURCES;
	image_write_id(frozen, pa_add_record(query));
	return 0;
}

/* Looking the image up has renewed it. */
static uint16_t renew(struct pa_query *query)
{
	if (!image_is_frozen(query->image))
		return PA_BAD_PARAMETER;
	image_write_id(query->image, pa_add_record(query));
	return 0;
}

static uint16_t release(struct pa_query *query)
{
	uint16_t status = renew(query);

	images_release(&query->state->images, query->image);
	return status;
}

static uint16_t move_freeze(struct pa_query *query)
{
	struct images *images = &query->state->images;
	const struct image *found =
		images_find(images, query->request + PA_IMAGE_ID_SIZE, query->now);
	struct image target;
	uint8_t *record;

	if (!image_is_frozen(query->image))
		return PA_BAD_PARAMETER;
	if (!found)
		return PA_NO_IMAGE;
	/* Releasing comes first, to make room, and the target may be that very image. */
	target = (struct image){ shared_hold(found->readings), shared_hold(found->before), 0 };
	record = pa_add_record(query);
	image_write_id(query->image, record);
	images_release(images, query->image);
	image_write_id(images_freeze(images, &target, query->now), record + PA_IMAGE_ID_SIZE);
	shared_release(target.readings);
	shared_release(target.before);
	return 0;
}

static const struct attribute {
	uint16_t id;
	uint8_t method;
	bool virtual_fabric;
	uint16_t request_size, record_size;
	int16_t name_at, image_at; /* in the request */
	uint16_t (*answer)(struct pa_query *query);
} attributes[] = {
	{ UMAD_ATTR_CLASS_PORT_INFO, GET, false, 0, OPA_CLASS_PORT_INFO_SIZE, NONE, NONE,
	  class_port_info },
	{ PA_PM_CONFIG, GET, false, 0, PA_CONFIG_SIZE, NONE, NONE, pm_config },
	{ PA_IMAGE_INFO, TABLE, false, PA_IMAGE_ID_SIZE, PA_INFO_SIZE, NONE, 0, pa_image_info },
	{ PA_FREEZE, SET, false, PA_IMAGE_ID_SIZE, PA_IMAGE_ID_SIZE, NONE, 0, freeze },
	{ PA_RENEW, SET, false, PA_IMAGE_ID_SIZE, PA_IMAGE_ID_SIZE, NONE, 0, renew },
	{ PA_RELEASE, SET, false, PA_IMAGE_ID_SIZE, PA_IMAGE_ID_SIZE, NONE, 0, release },
	{ PA_MOVE_FREEZE, SET, false, 2 * PA_IMAGE_ID_SIZE, 2 * PA_IMAGE_ID_SIZE, NONE, 0,
	  move_freeze },

	{ PA_GROUP_LIST, TABLE, false, 0, PA_NAME_SIZE, NONE, NONE, pa_list_groups },
	{ PA_GROUP_LIST2, TABLE, false, PA_IMAGE_ID_SIZE, PA_NAME_SIZE + PA_IMAGE_ID_SIZE, NONE, 0,
	  pa_list_groups },
	{ PA_GROUP_INFO, TABLE, false, GROUP_REQUEST, PA_GROUP_INFO_SIZE, 0, PA_GROUP_IMAGE_AT,
	  pa_group_info },
	{ PA_GROUP_CONFIG, TABLE, false, GROUP_REQUEST, PA_MEMBER_SIZE, 0, PA_GROUP_IMAGE_AT,
	  pa_list_members },
	{ PA_NODE_INFO, TABLE, false, PA_NODE_REQUEST_SIZE, PA_NODE_SIZE, 0, PA_GROUP_IMAGE_AT,
	  pa_list_nodes },
	{ PA_LINK_INFO, TABLE, false, PA_LINK_REQUEST_SIZE, PA_LINK_SIZE, PA_IMAGE_ID_SIZE, 0,
	  pa_list_links },
	{ PA_FOCUS, TABLE, false, GROUP_REQUEST + PA_FOCUS_TAIL_SIZE, PA_FOCUS_SIZE, 0,
	  PA_GROUP_IMAGE_AT, pa_focus },
	{ PA_FOCUS_MULTISELECT, TABLE, false, PA_MULTISELECT_REQUEST_SIZE, PA_MULTISELECT_SIZE, 0,
	  PA_GROUP_IMAGE_AT, pa_focus_multiselect },
	{ PA_PORT_COUNTERS, GET, false, PA_COUNTERS_IMAGE_AT + PA_IMAGE_ID_SIZE, PA_COUNTERS_SIZE,
	  NONE, PA_COUNTERS_IMAGE_AT, pa_port_counters },
	{ PA_CLEAR_PORT, SET, false, PA_CLEAR_SIZE, PA_CLEAR_SIZE, NONE, NONE, pa_clear_port },
	{ PA_CLEAR_ALL, SET, false, PA_CLEAR_ALL_SIZE, PA_CLEAR_ALL_SIZE, NONE, NONE,
	  pa_clear_all },

	{ PA_VF_LIST, TABLE, true, 0, PA_NAME_SIZE, NONE, NONE, pa_list_groups },
	{ PA_VF_LIST2, TABLE, true, PA_IMAGE_ID_SIZE, PA_NAME_SIZE + PA_IMAGE_ID_SIZE, NONE, 0,
	  pa_list_groups },
	{ PA_VF_INFO, TABLE, true, VF_REQUEST, PA_VF_INFO_SIZE, 0, PA_VF_IMAGE_AT, pa_vf_info },
	{ PA_VF_CONFIG, TABLE, true, VF_REQUEST, PA_MEMBER_SIZE, 0, PA_VF_IMAGE_AT,
	  pa_list_members },
	{ PA_VF_FOCUS, TABLE, true, VF_REQUEST + PA_FOCUS_TAIL_SIZE, PA_FOCUS_SIZE, 0,
	  PA_VF_IMAGE_AT, pa_focus },
	{ PA_VF_PORT_COUNTERS, GET, true, PA_VF_COUNTERS_IMAGE_AT + PA_IMAGE_ID_SIZE,
	  PA_VF_COUNTERS_SIZE, PA_VF_COUNTERS_NAME_AT, PA_VF_COUNTERS_IMAGE_AT, pa_port_counters },
	{ PA_CLEAR_VF_PORT, SET, true, PA_CLEAR_VF_SIZE, PA_CLEAR_VF_SIZE, PA_CLEAR_VF_NAME_AT,
	  NONE, pa_clear_port },
};

static bool find_group(struct pa_query *query, const char *name,
		       int (*compare)(const char *, const char *, size_t))
{
	for (unsigned at = 0; pa_next_group(query, &at, &query->group);)
		if (!compare(query->group.name, name, PA_NAME_SIZE - 1))
			return true;
	return false;
}

/* Scripts written for opa-fm say "Default" for what a policy calls "default". */
static bool name_group(struct pa_query *query, const uint8_t *name)
{
	static const struct pa_group management = { .name = "HIDDEN_VL15_VF" };

	if (query->virtual_fabric && !strncmp((const char *)name, management.name, PA_NAME_SIZE))
		query->group = management;
	else if (!find_group(query, (const char *)name, strncmp) &&
		 !find_group(query, (const char *)name, strncasecmp))
		return false;
	pa_find_channels(query);
	return true;
}

static uint16_t run(struct pa_query *query, const struct attribute *attribute)
{
	struct images *images = &query->state->images;

	query->virtual_fabric = attribute->virtual_fabric;
	query->record_size = attribute->record_size;
	if (attribute->id == UMAD_ATTR_CLASS_PORT_INFO)
		return attribute->answer(query);
	if (!images->count || !query->snapshot)
		return PA_UNAVAILABLE;
	query->image = &images->kept[0];
	if (attribute->image_at != NONE) {
		query->image_id = query->request + attribute->image_at;
		query->image = images_find(images, query->image_id, query->now);
	}
	if (!query->image)
		return PA_NO_IMAGE;
	query->fabric = query->image->readings->fabric;
	if (attribute->name_at != NONE && !name_group(query, query->request + attribute->name_at))
		return attribute->virtual_fabric ? PA_NO_VF : PA_NO_GROUP;
	return attribute->answer(query);
}

static uint16_t dispatch(struct pa_query *query, const Mad_t *header, const uint8_t *data,
			 size_t size)
{
	if (header->bversion != OPA_VERSION || header->cversion != OPA_VERSION)
		return UMAD_STATUS_BAD_VERSION;
	for (size_t i = 0; i < G_N_ELEMENTS(attributes); i++) {
		if (attributes[i].id != header->aid || attributes[i].method != header->method)
			continue;
		if (size < (size_t)SA_HEADER_SIZE + attributes[i].request_size)
			return PA_BAD_REQUEST;
		query->request = data + SA_HEADER_SIZE;
		return run(query, &attributes[i]);
	}
	return UMAD_STATUS_ATTR_NOT_SUPPORTED;
}

/*
 * Clients expect the whole header in each segment, but the kernel repeats only a vendor class's.
 * So the rest of it goes before each segment's data.
 */
static GByteArray *wrap(const struct pa_query *query, bool table)
{
	const GByteArray *records = query->records;
	GByteArray *reply = g_byte_array_new();
	uint8_t header[SA_HEADER_SIZE] = { 0 };

	field_put(header, VENDOR_OUI, OPA_OUI);
	if (table) {
		rmpp_start_transfer(header);
		field_put(header, SA_RECORD_WORDS, records->len ? query->record_size / 8 : 0);
	}
	g_byte_array_append(reply, header, sizeof(header));
	for (unsigned at = 0; at < records->len; at += PA_SEGMENT_DATA) {
		if (at)
			g_byte_array_append(reply, header + PA_VENDOR_HEADER_SIZE,
					    SA_HEADER_SIZE - PA_VENDOR_HEADER_SIZE);
		g_byte_array_append(reply, records->data + at,
				    MIN(records->len - at, PA_SEGMENT_DATA));
	}
	return reply;
}

GByteArray *pa_answer(struct pa_state *state, Mad_t *header, const uint8_t *data, size_t size,
		      uint64_t now)
{
	g_autoptr(GByteArray) records = g_byte_array_new();
	struct pa_query query = { .state = state, .now = now, .records = records };
	bool table = header->method == TABLE;

	images_expire(&state->images, now);
	state->images.wish = (struct wish){ 0 };
	query.snapshot = slot_hold(&state->subnet->snapshot);
	header->status = dispatch(&query, header, data, size);
	header->method = (header->method == SET ? GET : header->method) | UMAD_METHOD_RESP_MASK;
	shared_release(query.snapshot);
	if (header->status)
		g_byte_array_set_size(records, 0);
	return wrap(&query, table && !header->status);
}

void pa_state_clear(struct pa_state *state)
{
	images_clear(&state->images);
	g_clear_pointer(&state->marks, g_hash_table_unref);
	g_clear_pointer(&state->lane_marks, g_hash_table_unref);
}

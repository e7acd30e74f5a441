#include "sm/sa/native.h"

#include "ib/attr_opa.h"
#include "sm/sa/state.h"

/* Linux's layout, since opa-fm has none. Its components are InfiniBand's. */
static const struct sa_field path[] = {
	{ "service_id", SA_SPAN(0, 8), ASKS_SERVICE_ID, SA_HEX, 0, 0 },
	{ "to_gid", SA_SPAN(8, GID_SIZE), ASKS_DGID, SA_GID, 0, 0 },
	{ "gid", SA_SPAN(24, GID_SIZE), ASKS_SGID, SA_GID, 0, 0 },
	{ "to_lid", SA_SPAN(40, 4), ASKS_DLID, SA_LID, 0, 0 },
	{ "lid", SA_SPAN(44, 4), ASKS_SLID, SA_LID, 0, 0 },
	{ "raw", SA_BITS(48, 0, 1), ASKS_RAW, SA_FLAG, 0, 0 },
	{ "flow_label", SA_BITS(48, 4, 20), ASKS_FLOW_LABEL, SA_NUMBER, 0, 0 },
	{ "hop_limit", SA_SPAN(51, 1), ASKS_HOP_LIMIT, SA_NUMBER, 0, 0 },
	{ "traffic_class", SA_SPAN(52, 1), ASKS_TRAFFIC_CLASS, SA_NUMBER, 0, 0 },
	{ "reversible", SA_BITS(53, 0, 1), ASKS_REVERSIBLE, SA_FLAG, 0, 0 },
	{ "path_count", SA_BITS(53, 1, 7), ASKS_COUNT, SA_NUMBER, 0, 0 },
	{ "pkey", SA_SPAN(54, 2), ASKS_PKEY, SA_PKEY, 0, 0 },
	{ "carries_9b", SA_BITS(56, 2, 1), SA_NO_COMPONENT, SA_FLAG, 0, 0 },
	{ "qos_class", SA_SPAN(57, 1), ASKS_QOS_CLASS, SA_NUMBER, 0, 0 },
	{ "sl", SA_BITS(58, 3, 5), ASKS_SL, SA_NUMBER, 0, 0 },
	{ "mtu", SA_BITS(60, 2, 6), ASKS_MTU, SA_MTU, SA_SELECTED, 0 },
	{ "rate", SA_BITS(61, 2, 6), ASKS_RATE, SA_RATE, SA_SELECTED, 0 },
	{ "lifetime", SA_BITS(62, 2, 6), ASKS_LIFETIME, SA_LIFETIME, SA_SELECTED, 0 },
	{ "preference", SA_SPAN(63, 1), ASKS_PREFERENCE, SA_NUMBER, 0, 0 },
	{ 0 },
};

static const struct sa_field member[] = {
	{ "mgid", SA_SPAN(0, GID_SIZE), 0, SA_GID, 0, 0 },
	{ "port_gid", SA_SPAN(16, GID_SIZE), 1, SA_GID, 0, 0 },
	{ "qkey", SA_SPAN(32, 4), 2, SA_HEX, 0, 0 },
	{ "mtu", SA_BITS(38, 2, 6), 5, SA_MTU, SA_SELECTED, 0 },
	{ "traffic_class", SA_SPAN(39, 1), 6, SA_NUMBER, 0, 0 },
	{ "pkey", SA_SPAN(40, 2), 7, SA_PKEY, 0, 0 },
	{ "rate", SA_BITS(42, 2, 6), 9, SA_RATE, SA_SELECTED, 0 },
	{ "lifetime", SA_BITS(43, 2, 6), 11, SA_LIFETIME, SA_SELECTED, 0 },
	{ "sl", SA_BITS(44, 0, 5), 12, SA_NUMBER, 0, 0 },
	{ "hop_limit", SA_SPAN(47, 1), 14, SA_NUMBER, 0, 0 },
	{ "scope", SA_BITS(48, 0, 4), 15, SA_NUMBER, 0, 0 },
	{ "join_state", SA_BITS(48, 4, 4), 17, SA_JOIN_STATE, 0, 0 },
	{ "proxy", SA_BITS(49, 0, 1), 18, SA_FLAG, 0, 0 },
	{ "mlid", SA_SPAN(52, 4), 19, SA_LID, 0, 0 },
	{ 0 },
};

static const struct sa_field service[] = {
	{ "service_id", SA_SPAN(0, 8), 0, SA_HEX, 0, 0 },
	{ "lid", SA_SPAN(8, 4), 1, SA_LID, 0, 0 },
	{ "pkey", SA_SPAN(12, 2), 2, SA_PKEY, 0, 0 },
	{ "gid", SA_SPAN(16, GID_SIZE), 4, SA_GID, 0, 0 },
	{ "lease_seconds", SA_SPAN(32, 4), 5, SA_NUMBER, 0, 0 },
	{ "service_key", SA_SPAN(40, 16), 7, SA_BYTES, 0, 0 },
	{ "service_name", SA_SPAN(56, 64), 8, SA_TEXT, 0, 0 },
	{ "data8", SA_SPAN(120, 1), 9, SA_NUMBER, SA_EACH, 16 },
	{ "data16", SA_SPAN(136, 2), 25, SA_NUMBER, SA_EACH, 8 },
	{ "data32", SA_SPAN(152, 4), 33, SA_NUMBER, SA_EACH, 4 },
	{ "data64", SA_SPAN(168, 8), 37, SA_HEX, SA_EACH, 2 },
	{ 0 },
};

const struct sa_layout *native_layout(enum sa_record type)
{
	static const struct sa_layout layouts[SA_RECORD_COUNT] = {
		[SA_PATH] = { UMAD_SA_ATTR_PATH_REC, 64, 0, path },
		[SA_MEMBER] = { UMAD_SA_ATTR_MCMEMBER_REC, 56, 0, member },
		[SA_SERVICE] = { UMAD_SA_ATTR_SERVICE_REC, 184, 0, service },
	};

	return layouts[type].fields ? &layouts[type] : NULL;
}

/* 0, which is nobody's, for one that has no 16-bit form. */
static uint16_t narrow_lid(uint32_t lid)
{
	if (lid - OPA_MLID_FIRST < MLID_COUNT)
		return lid - OPA_MLID_FIRST + MLID_FIRST;
	return lid <= LID_UNICAST_MAX ? lid : 0;
}

static uint32_t widen_lid(uint16_t lid)
{
	return lid >= MLID_FIRST ? lid - MLID_FIRST + OPA_MLID_FIRST : lid;
}

static uint64_t move_components(uint64_t components, uint64_t from, uint64_t to)
{
	return from && to ? (components & from) >> __builtin_ctzll(from) << __builtin_ctzll(to) : 0;
}

uint16_t native_read(struct sa_request *request, const uint8_t *record)
{
	const struct sa_layout *layout = request->layout;
	uint64_t asked = field_get(request->header, SA_COMPONENTS);
	uint16_t status = 0;

	memset(request->data, 0, layout->size);
	request->size = layout->size;
	request->pattern.components = request->type == SA_PATH ? asked : 0;
	sa_translate(request->native, record, layout, request->data);
	for (const struct sa_field *field = request->native->fields; field->name; field++) {
		const struct sa_field *own = sa_field(layout, field->name);
		uint64_t value = field->bits > 64 ? 0 : field_get(record, sa_element(field, 0));

		request->pattern.components |=
			move_components(asked, sa_field_mask(field), sa_field_mask(own));
		if (field->kind == SA_LID)
			sa_put(layout, request->data, field->name, narrow_lid(value));
		else if (own && asked & sa_field_mask(field) && value &&
			 value > field_max(sa_element(own, 0)))
			status = SA_STATUS(REQ_INVALID);
	}
	request->native_lid = sa_get(request->native, record, "lid");
	return status;
}

/* Any port can be named in a service, so its other address is only for those who see it. */
static bool is_seen(const struct sa_request *request, port_id port)
{
	return port != NO_PORT && sa_sees_port(request, port);
}

/* A service is kept under its GID, which a native request may give as a LID. */
uint16_t native_resolve(struct sa_request *request)
{
	uint64_t asked = field_get(request->header, SA_COMPONENTS);

	if (request->type != SA_SERVICE ||
	    !(asked & sa_field_mask(sa_field(request->native, "lid"))))
		return 0;
	port_id port = snapshot_port_by_lid(request->snapshot, request->native_lid);
	uint64_t guid = is_seen(request, port) ? snapshot_guid(request->snapshot, port) : 0;
	uint8_t *gid = sa_bytes(request->layout, request->data, "gid");

	if (asked & sa_field_mask(sa_field(request->native, "gid")))
		return field_get(gid, GID_GUID) == guid ? 0 : SA_STATUS(REQ_INVALID);
	sa_write_gid(request->snapshot, guid, gid);
	request->pattern.components |= sa_field_mask(sa_field(request->layout, "gid"));
	return !guid && request->base.method == UMAD_METHOD_SET ? SA_STATUS(REQ_INVALID) : 0;
}

void native_write(const struct sa_request *request, const uint8_t *record, uint8_t *out)
{
	const struct sa_layout *native = request->native;

	memset(out, 0, native->size);
	sa_translate(request->layout, record, native, out);
	for (const struct sa_field *field = native->fields; field->name; field++)
		if (field->kind == SA_LID)
			sa_put(native, out, field->name,
			       widen_lid(sa_get(request->layout, record, field->name)));
	sa_put(native, out, "carries_9b", true);
	if (request->type != SA_SERVICE || !request->snapshot)
		return;
	port_id port = snapshot_find_guid(
		request->snapshot, field_get(sa_bytes(request->layout, record, "gid"), GID_GUID));

	sa_put(native, out, "lid",
	       is_seen(request, port) ? snapshot_lid(request->snapshot, port) : 0);
}

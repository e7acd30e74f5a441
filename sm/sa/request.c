#include "sm/sa/request.h"

#include "sm/policy/grants/grants.h"
#include "sm/sa/native.h"

/* Anybody can send the key that managers have by default, so it unlocks no other key. */
enum { WELL_KNOWN_KEY = 1 };

bool sa_asks_for(const struct sa_request *request, const char *name, uint64_t *value)
{
	const struct sa_field *field = sa_field(request->layout, name);

	if (!(request->pattern.components & sa_field_mask(field)))
		return false;
	*value = field_get(request->data, sa_element(field, 0));
	return true;
}

bool sa_sees_port(const struct sa_request *request, port_id port)
{
	return request->sees_all || port == request->from ||
	       grants_shared_key(request->snapshot->grants, request->from, port);
}

bool sa_sees_partition(const struct sa_request *request, uint16_t pkey)
{
	return request->sees_all ||
	       grants_membership(request->snapshot->grants, request->from, pkey);
}

static bool reads_keys(const struct sa_request *request)
{
	return request->has_key && request->snapshot->policy->secrets.sa_key != WELL_KNOWN_KEY;
}

static unsigned hidden_fields(const struct sa_request *request)
{
	return (sa_is_trusted(request) ? 0 : SA_PRIVATE) | (reads_keys(request) ? 0 : SA_SECRET);
}

void sa_ignore_guesses(struct sa_request *request)
{
	for (const struct sa_field *field = request->layout->fields; field->name; field++)
		if (field->flags & SA_SECRET && !reads_keys(request))
			request->pattern.components &= ~sa_field_mask(field);
}

void sa_add(struct sa_request *request, const uint8_t *record)
{
	const struct sa_layout *layout = request->layout;
	GByteArray *reply = request->reply;
	unsigned stride = sa_stride(sa_wire_layout(request));

	if (request->status)
		return;
	if (request->count && request->base.method == UMAD_METHOD_GET) {
		request->status = SA_STATUS(TOO_MANY_RECORDS);
		return;
	}
	if (request->count && MAD_BASEHDR_SIZE + (uint64_t)reply->len + stride >
				      request->snapshot->policy->sa.reply_size) {
		request->status = SA_STATUS(NO_RESOURCES);
		return;
	}
	g_byte_array_set_size(reply, reply->len + stride);
	uint8_t *copy = reply->data + reply->len - stride;
	uint8_t untranslated[SA_RECORD_MAX], *shown = request->native ? untranslated : copy;
	unsigned size = sa_wire_layout(request)->size;

	memcpy(shown, record, layout->size);
	sa_blank(layout, shown, hidden_fields(request));
	if (request->native)
		native_write(request, shown, copy);
	memset(copy + size, 0, stride - size);
	request->count++;
}

void sa_offer(struct sa_request *request, const uint8_t *record)
{
	request->work++;
	if (sa_matches(request->layout, &request->pattern, record))
		sa_add(request, record);
}

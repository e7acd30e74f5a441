/*
 * request: one question to the SA, and the tools with which a record type answers it.
 *
 * A type lists candidates; matching, hiding what the asker may not see, the limit on size and RMPP
 * are done once, for all. A listing is cut into slices, so that no answer holds up another.
 */
#pragma once

#include <glib.h>
#include <mai.h>

#include "sm/core/snapshot.h"
#include "sm/sa/match.h"

struct members;
struct sa;

struct sa_request {
	GList link; /* in whichever queue holds it */
	uint32_t active;
	Mad_t base;
	MaiAddrInfo_t address;
	MaiPath_t path;
	uint64_t arrived;

	/* Known once it has been found well formed. */
	enum dialect format;
	enum sa_record type;
	const struct sa_layout *layout; /* of the answer */
	const struct sa_layout *native; /* NULL, or what `layout` is translated from and to */
	lid_t native_lid; /* as such a request gave it */
	struct sa_pattern pattern; /* `record` is that in `data` */

	/* Known while it is being answered. */
	const struct snapshot *snapshot;
	const struct capacity_map *capacities; /* if it asks for paths */
	struct members *members; /* if it asks for device groups */
	port_id from; /* an end port, or a virtual one */
	bool has_key; /* it carries the SA key */
	bool sees_all; /* it comes from an Omni-Path management host */
	uint16_t status;
	GByteArray *reply; /* the SA header, and then the records */
	unsigned count;
	uint64_t cursor; /* where a listing goes on; 0 at first */
	uint32_t work, slice_end; /* in candidates */

	uint32_t size; /* of the record as it came; zeros follow, up to its layout's size */
	uint8_t header[SA_HEADER_SIZE];
	uint8_t data[];
};

static inline const struct sa_layout *sa_wire_layout(const struct sa_request *request)
{
	return request->native ?: request->layout;
}

static inline bool sa_is_trusted(const struct sa_request *request)
{
	return request->has_key || request->sees_all;
}

static inline bool sa_asks(const struct sa_request *request, uint64_t components)
{
	return (request->pattern.components & components) == components;
}

static inline uint64_t sa_asker_guid(const struct sa_request *request)
{
	return snapshot_guid(request->snapshot, request->from);
}

/* Whether the query names that field, and as what. */
bool sa_asks_for(const struct sa_request *request, const char *name, uint64_t *value);
/* Whether the asker shares a partition with this end port, and whether it is in that partition. */
bool sa_sees_port(const struct sa_request *request, port_id port);
bool sa_sees_partition(const struct sa_request *request, uint16_t pkey);

/* Takes the keys that the asker may not read out of the query, where a match would reveal them. */
void sa_ignore_guesses(struct sa_request *request);
/* Adds a record to the answer if it matches the query. */
void sa_offer(struct sa_request *request, const uint8_t *record);
void sa_add(struct sa_request *request, const uint8_t *record);

/* A listing returns false when it stops for this, and is then called again unless it has failed. */
static inline bool sa_must_pause(const struct sa_request *request)
{
	return request->status || request->work >= request->slice_end;
}

/* Ends a listing: `return sa_fail(...)`. */
static inline bool sa_fail(struct sa_request *request, uint16_t status)
{
	request->status = status;
	return true;
}

typedef bool sa_list_t(struct sa *sa, struct sa_request *request);
/* Offers the records that belong to one end port. */
typedef void sa_visit_t(struct sa *sa, struct sa_request *request, port_id port);
/* Returns a status. On success alone, it leaves the answer in `data`. */
typedef uint16_t sa_change_t(struct sa *sa, struct sa_request *request);

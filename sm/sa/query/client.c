#include "sm/sa/query/client.h"

#include <errno.h>
#include <infiniband/umad.h>

#include "ib/attr_vport.h"
#include "ib/base/time.h"

enum { TRIES = 3 };

enum { PORT_OPTIONS = 1 << 2, PORT_KNOWS_EXTENDED_SPEEDS = FIELD(3, 0, 1) };

/* A long answer may have begun in time, and still be arriving. */
#define TRANSFER_TIME SECONDS(5)

int sa_client_open(const MaiPortInfo_t *info, struct sa_client *client, struct error *err)
{
	umad_port_t port;

	if (umad_get_port(info->device, info->number, &port) < 0)
		return error_set(err, -EIO, "cannot read the state of %s port %u", info->device,
				 info->number);
	unsigned state = port.state;

	client->dialect = info->dialect;
	client->own_lid = port.base_lid;
	client->sm_lid = port.sm_lid;
	client->lmc = port.lmc;
	client->gid_prefix = be64toh(port.gid_prefix);
	client->own_guid = be64toh(port.port_guid);
	client->has_grh = false;
	client->sm_sl = port.sm_sl;
	umad_release_port(&port);
	if (state != PORT_ACTIVE || !client->sm_lid)
		return error_set(err, -ENETDOWN, "%s port %u cannot reach an SA: %s", info->device,
				 info->number,
				 state == PORT_DOWN ?
					 "its link is down; check the cable" :
					 "no subnet manager has made it Active; start one");
	Status_t status = mai_open(MAI_GSI_QP, info->dev, info->port, &client->channel);

	return status ? error_set(err, -EIO, "cannot use %s port %u: %s", info->device,
				  info->number, mai_status_text(status)) :
			0;
}

bool sa_question_init(struct sa_question *question, enum dialect dialect, enum sa_record type)
{
	bool borrows = !sa_layout(dialect, type) && sa_serves(dialect, DIALECT_INFINIBAND, type);
	enum dialect format = borrows ? DIALECT_INFINIBAND : dialect;
	const struct sa_layout *layout = sa_layout(format, type);

	*question = (struct sa_question){ type, format, layout, .size = layout ? layout->size : 0 };
	return layout;
}

void sa_question_put(struct sa_question *question, const char *name, uint64_t value)
{
	const struct sa_field *field = sa_field(question->layout, name);

	if (field->flags & SA_SELECTED)
		sa_put_exactly(question->record, sa_element(field, 0), value);
	else
		field_put(question->record, sa_element(field, 0), value);
	question->components |= sa_field_mask(field);
}

void sa_question_put_bytes(struct sa_question *question, const char *name, const void *bytes,
			   size_t size)
{
	const struct sa_field *field = sa_field(question->layout, name);
	uint8_t *place = question->record + field->offset / 8;

	memset(place, 0, field->bits / 8);
	memcpy(place, bytes, MIN(size, field->bits / 8U));
	question->components |= sa_field_mask(field);
}

void sa_question_put_gid(struct sa_question *question, const char *name,
			 const struct sa_client *client, uint64_t guid)
{
	uint64_t gid[] = { htobe64(client->gid_prefix), htobe64(guid) };

	sa_question_put_bytes(question, name, gid, sizeof(gid));
}

static uint8_t method_for(enum sa_record type)
{
	if (type == SA_MULTIPATH)
		return UMAD_SA_METHOD_GET_MULTI;
	return type == SA_CLASS_PORT_INFO || type == SA_FABRIC ? UMAD_METHOD_GET :
								 UMAD_SA_METHOD_GET_TABLE;
}

int sa_client_send(const struct sa_client *client, const struct sa_question *question, Mai_t *mad,
		   struct error *err)
{
	const struct sa_format *format = sa_format(question->format);
	uint8_t payload[SA_HEADER_SIZE + sizeof(question->record)] = { 0 };

	*mad = (Mai_t){
		.active = MAI_ACT_BASE | MAI_ACT_ADDRINFO | MAI_ACT_PAYLOAD,
		.addrInfo = { .dlid = client->sm_lid, .sl = client->sm_sl },
		.base = { format->base_version, UMAD_CLASS_SUBN_ADM, format->class_version,
			  method_for(question->type), .aid = question->layout->attribute },
		.payload = payload,
		.payload_size = SA_HEADER_SIZE + question->size,
	};
	if (client->has_grh) {
		mad->active |= MAI_ACT_GRH;
		field_put(mad->path.gid, FIELD(0, 0, 64), client->gid_prefix);
		field_put(mad->path.gid, FIELD(8, 0, 64), SA_WELL_KNOWN_GUID);
	}
	if (question->type == SA_MULTIPATH)
		rmpp_start_transfer(payload);
	field_put(payload, SA_KEY, client->key);
	field_put(payload, SA_MARK, client->mark);
	field_put(payload, SA_RECORD_WORDS, (question->size + 7) / 8);
	field_put(payload, SA_COMPONENTS, question->components);
	memcpy(payload + SA_HEADER_SIZE, question->record, question->size);
	if (question->type == SA_PORT && format->hides_extended_speeds) {
		field_put(payload, SA_COMPONENTS, question->components | PORT_OPTIONS);
		field_put(payload + SA_HEADER_SIZE, PORT_KNOWS_EXTENDED_SPEEDS, 1);
	}

	Status_t status = mai_request(client->channel, mad, client->timeout / TRIES, TRIES - 1);

	mad->payload = NULL;
	return status ? error_set(err, -EIO, "cannot send to the SA at LID %u: %s", client->sm_lid,
				  mai_status_text(status)) :
			0;
}

static int refusal(const struct sa_client *client, const struct sa_question *question,
		   uint16_t status, struct error *err)
{
	static const struct {
		uint16_t status;
		const char *why;
	} reasons[] = {
		{ UMAD_STATUS_BUSY, "it is busy; try again" },
		{ UMAD_STATUS_BAD_VERSION, "it does not speak this version of the protocol" },
		{ UMAD_STATUS_METHOD_NOT_SUPPORTED, "it does not serve this kind of record" },
		{ UMAD_STATUS_ATTR_NOT_SUPPORTED, "it does not serve this kind of record" },
		{ SA_STATUS(NO_RESOURCES), "the answer would be too large; add a filter" },
		{ SA_STATUS(REQ_INVALID), "it finds the request invalid" },
		{ SA_STATUS(INVALID_GID), "a GID is not one of this subnet" },
		{ SA_STATUS(INSUF_COMPS), "it needs more filters" },
		{ SA_STATUS(REQ_DENIED),
		  "this host may not ask for it; ask from a management host" },
	};
	const char *why = "it gives no known reason";

	for (size_t at = 0; at < G_N_ELEMENTS(reasons); at++)
		if (reasons[at].status == status)
			why = reasons[at].why;
	if (status == SA_STATUS(REQ_INVALID) && question->type == SA_PKEYS && !client->key)
		why = "P_Key tables are for trusted requests; add --trusted";
	return error_set(err, -EPROTO, "the SA at LID %u refused the query (status 0x%04x): %s",
			 client->sm_lid, status, why);
}

/* The peer's records may be somewhat longer or shorter than ours, as another version's would be. */
static bool read_table(const Mai_t *mad, struct sa_table *table)
{
	if (mai_data_size(mad) < SA_HEADER_SIZE)
		return false;
	const uint8_t *data = mai_data(mad);
	size_t size = mai_data_size(mad) - SA_HEADER_SIZE;
	size_t stride = mad->base.method == UMAD_METHOD_GET_RESP ?
				size :
				field_get(data, SA_RECORD_WORDS) * 8;

	if (stride && stride < table->layout->size / 2U)
		return false;
	table->count = stride ? size / stride : 0;
	table->records = g_malloc0_n(table->count, sa_stride(table->layout));
	for (unsigned at = 0; at < table->count; at++)
		memcpy(sa_table_record(table, at), data + SA_HEADER_SIZE + at * stride,
		       MIN(stride, table->layout->size));
	return true;
}

/* OpenSM sends them in its host's byte order. No port has 256 blocks of P_Keys. */
static void mend_block_numbers(struct sa_table *table)
{
	for (unsigned at = 0; at < table->count; at++) {
		uint64_t block = sa_get(table->layout, sa_table_record(table, at), "block");

		if (block % 256 == 0)
			sa_put(table->layout, sa_table_record(table, at), "block", block / 256);
	}
}

static struct sa_table empty_table(const struct sa_question *question)
{
	return (struct sa_table){ .layout = question->type == SA_MULTIPATH ?
						    sa_layout(question->format, SA_PATH) :
						    question->layout };
}

int sa_client_read(const struct sa_client *client, const struct sa_question *question,
		   const Mai_t *answer, struct sa_table *table, struct error *err)
{
	*table = empty_table(question);
	if (!answer || answer->type == MAI_TYPE_ERROR)
		return error_set(
			err, -ETIMEDOUT,
			"the SA at LID %u does not answer; see that a subnet manager is "
			"running (`sminfo`)%s",
			client->sm_lid,
			client->key ? ", and that the SA key is right: a wrong one gets no answer" :
				      "");
	if (answer->base.status == SA_STATUS(NO_RECORDS))
		return 0;
	if (answer->base.status)
		return refusal(client, question, answer->base.status, err);
	if (!read_table(answer, table))
		return error_set(err, -EPROTO, "the answer of the SA at LID %u is cut short",
				 client->sm_lid);
	if (question->type == SA_PKEYS)
		mend_block_numbers(table);
	return 0;
}

static int ask(const struct sa_client *client, const struct sa_question *question,
	       struct sa_table *table, struct error *err)
{
	Mai_t mad;
	Status_t status;

	*table = empty_table(question);
	if (sa_client_send(client, question, &mad, err))
		return -EIO;
	uint64_t tid = MAI_MASK_TID(mad.base.tid);

	do
		status = mai_recv(client->channel, &mad, client->timeout + TRANSFER_TIME);
	while (status == VSTATUS_OK && MAI_MASK_TID(mad.base.tid) != tid);
	return sa_client_read(client, question, status ? NULL : &mad, table, err);
}

/* A virtual function may need a GRH. Linux says so only by refusing, at once, to send without. */
int sa_client_ask(const struct sa_client *client, const struct sa_question *question,
		  struct sa_table *table, struct error *err)
{
	uint64_t first_try_ends = g_get_monotonic_time() + client->timeout / TRIES;
	int failure = ask(client, question, table, err);
	struct sa_client global = *client;

	global.has_grh = true;
	if (client->gid_prefix &&
	    (failure == -EIO ||
	     (failure == -ETIMEDOUT && (uint64_t)g_get_monotonic_time() < first_try_ends)))
		return ask(&global, question, table, err);
	return failure;
}

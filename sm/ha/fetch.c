/*
 * The transfer of a batch. The first request makes the partner set one aside, and its answer gives
 * the size. The other pieces are then asked for many at a time, and the batch is applied whole.
 */
#include "sm/ha/batch.h"
#include "sm/ha/state.h"

#define PIECE_RETRY MILLISECONDS(50)
#define FETCH_PATIENCE SECONDS(3)
#define BULK_PAUSE MILLISECONDS(20)

enum { FLAG_WITH_TENANTS = 1 };

static void end_fetch(struct fetch *fetch)
{
	g_free(fetch->bytes);
	*fetch = (struct fetch){ 0 };
}

void fetch_reset(struct partner *partner, enum ledger_lane first)
{
	for (enum ledger_lane lane = first; lane < LANE_COUNT; lane++) {
		end_fetch(&partner->intakes[lane].fetch);
		partner->intakes[lane] = (struct intake){ 0 };
	}
}

void fetch_withdraw_offers(struct partner *partner)
{
	for (struct offer *offer = partner->offers; offer < partner->offers + LANE_COUNT; offer++) {
		g_bytes_unref(offer->batch);
		*offer = (struct offer){ 0 };
	}
}

bool fetch_is_whole(const struct partner *partner)
{
	for (enum ledger_lane lane = 0; lane < LANE_COUNT; lane++)
		if (!partner->intakes[lane].whole)
			return false;
	return true;
}

static void ask_for_pieces(struct ha *ha, struct partner *partner, enum ledger_lane lane)
{
	struct intake *intake = &partner->intakes[lane];
	struct fetch *fetch = &intake->fetch;

	for (struct flight *flight = fetch->flights; flight < fetch->flights + FETCH_WINDOW;
	     flight++) {
		if (!flight->retry_at && fetch->asked == fetch->pieces)
			continue;
		if (!flight->retry_at)
			flight->piece = fetch->asked++;
		if (ha->now >= flight->retry_at) {
			struct packet request = { .subject = lane, .serial = fetch->serial };

			request.flags = FLAG_WITH_TENANTS;
			request.piece = flight->piece;
			request.since = intake->reached;
			partner_ask(ha, partner, &request);
			flight->retry_at = ha->now + PIECE_RETRY;
		}
		ha_step_by(ha, flight->retry_at);
	}
}

/* An order counts as copied only when it is on this disk. */
static void note_stored(struct ledger *ledger, struct intake *intake, enum ledger_lane lane)
{
	if (!lane_is_merged(lane))
		intake->stored = intake->storing = intake->reached;
	while (intake->stored != intake->reached) {
		if (intake->storing == intake->stored) {
			intake->storing = intake->reached;
			intake->storing_sequence = ledger_head(ledger, lane);
		}
		if (!ledger_is_stored(ledger, intake->storing_sequence))
			return;
		intake->stored = intake->storing;
	}
}

/* Once this manager has a new role or master, the old one's records would be out of place. */
static bool may_take(const struct ha *ha, const struct partner *partner, enum ledger_lane lane)
{
	return lane_is_merged(lane) || (partner->is_source && ha->subnet->role == SM_STANDBY);
}

static void step_lane(struct ha *ha, struct partner *partner, enum ledger_lane lane)
{
	struct intake *intake = &partner->intakes[lane];
	struct fetch *fetch = &intake->fetch;
	bool is_behind = !intake->whole || intake->reached < partner->said.heads[lane];

	note_stored(ha->subnet->ledger, intake, lane);
	if (fetch->serial && ha->now >= fetch->deadline)
		end_fetch(fetch);
	if (!fetch->serial && is_behind && partner_is_heard(ha, partner) &&
	    may_take(ha, partner, lane)) {
		if (ha->now < intake->next_fetch)
			ha_step_by(ha, intake->next_fetch);
		else
			*fetch = (struct fetch){ .serial = ++ha->replica.serial,
						 .deadline = ha->now + FETCH_PATIENCE,
						 .pieces = 1 };
	}
	if (fetch->serial)
		ask_for_pieces(ha, partner, lane);
}

void fetch_step(struct ha *ha, struct partner *partner)
{
	for (enum ledger_lane lane = 0; lane < LANE_COUNT; lane++) {
		step_lane(ha, partner, lane);
		if (ha->now >= partner->offers[lane].until)
			g_clear_pointer(&partner->offers[lane].batch, g_bytes_unref);
	}
}

static void apply(struct ha *ha, struct partner *partner, enum ledger_lane lane)
{
	struct ledger *ledger = ha->subnet->ledger;
	struct intake *intake = &partner->intakes[lane];
	const char *name = roster_find(ha, partner->port_guid)->name;
	uint64_t before = ledger_head(ledger, lane);
	bool was_whole = fetch_is_whole(partner);
	bool taken = batch_apply(ledger, lane, intake->fetch.bytes, intake->fetch.size,
				 partner->run, !ha->replica.refuses_tenants, &intake->reached);

	end_fetch(&intake->fetch);
	intake->whole |= taken;
	if (!taken) {
		journal_event(ha->subnet->journal, SEVERITY_WARNING, "copy_refused",
			      "the records that %s sent are malformed or too many, and none was "
			      "taken. See that both run the same version of maism",
			      name);
		intake->next_fetch = ha->now + FETCH_PATIENCE;
	} else if (lane == LANE_BULK) {
		strays_read_custody(ha);
		intake->next_fetch = ha->now + BULK_PAUSE;
	}
	if (!was_whole && fetch_is_whole(partner))
		journal_event(ha->subnet->journal, SEVERITY_INFO, "replicated",
			      "copied %zu records from the master on %s, and follows it",
			      ledger_count(ledger), name);
	if (ledger_head(ledger, lane) != before)
		subnet_announce(ha->subnet);
}

static size_t piece_size(size_t batch_size, size_t piece)
{
	return MIN(batch_size - piece * PACKET_BODY_MAX, PACKET_BODY_MAX);
}

static size_t count_pieces(size_t batch_size)
{
	return (batch_size + PACKET_BODY_MAX - 1) / PACKET_BODY_MAX;
}

static struct flight *find_flight(struct fetch *fetch, uint64_t piece)
{
	for (struct flight *flight = fetch->flights; flight < fetch->flights + FETCH_WINDOW;
	     flight++)
		if (flight->retry_at && flight->piece == piece)
			return flight;
	return NULL;
}

void fetch_take_answer(struct ha *ha, struct partner *partner, const struct packet *answer)
{
	if (answer->subject >= LANE_COUNT || answer->run != partner->run ||
	    !may_take(ha, partner, answer->subject))
		return;
	struct fetch *fetch = &partner->intakes[answer->subject].fetch;
	struct flight *flight = find_flight(fetch, answer->piece);

	if (!flight || answer->serial != fetch->serial)
		return;
	if (!fetch->bytes && answer->batch_size <= BATCH_MAX &&
	    (fetch->bytes = g_try_malloc(answer->batch_size))) {
		fetch->size = answer->batch_size;
		fetch->pieces = count_pieces(fetch->size);
	}
	if (!fetch->bytes || answer->body_size != piece_size(fetch->size, flight->piece))
		return;
	memcpy(fetch->bytes + flight->piece * PACKET_BODY_MAX, answer->body, answer->body_size);
	flight->retry_at = 0;
	fetch->deadline = ha->now + FETCH_PATIENCE;
	if (++fetch->received == fetch->pieces)
		apply(ha, partner, answer->subject);
}

bool fetch_serve(struct ha *ha, struct partner *partner, const struct packet *request,
		 struct packet *answer)
{
	if (request->subject >= LANE_COUNT || !partner->run || request->run != partner->run ||
	    field_get(request->body, BODY_OTHER_RUN) != ha->replica.run)
		return false;
	struct offer *offer = &partner->offers[request->subject];

	if (request->serial > offer->serial && !request->piece) {
		g_bytes_unref(offer->batch);
		offer->serial = request->serial;
		offer->batch = batch_make(ha->subnet->ledger, request->subject, request->since,
					  partner->run, request->flags & FLAG_WITH_TENANTS);
	}
	if (request->serial != offer->serial || !offer->batch)
		return false;
	size_t size;
	const uint8_t *bytes = g_bytes_get_data(offer->batch, &size);

	if (request->piece >= count_pieces(size))
		return false;
	offer->until = ha->now + FETCH_PATIENCE;
	answer->piece = request->piece;
	answer->batch_size = size;
	answer->body_size = piece_size(size, request->piece);
	memcpy(answer->body, bytes + request->piece * PACKET_BODY_MAX, answer->body_size);
	return true;
}

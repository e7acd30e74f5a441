/* Partners tell each other where they stand: at once when that matters, and otherwise by turns. */
#include "sm/ha/state.h"

#define GREET_MASTER MILLISECONDS(100)
#define GREET_OTHERS MILLISECONDS(500)
#define GREETING_RETRY MILLISECONDS(100)
#define NEWS_PAUSE MILLISECONDS(10)

enum { FLAG_WHOLE = 1, MISSES_PER_LID = 10 };
enum { HEADS_AT = 8, HAS_AT = HEADS_AT + 8 * LANE_COUNT, BODY_SIZE = HAS_AT + 8 * LANE_COUNT };

static struct greeting compose(const struct ha *ha, const struct partner *partner)
{
	struct greeting greeting = { .standing = ha->replica.standing,
				     .whole = fetch_is_whole(partner) };

	for (enum ledger_lane lane = 0; lane < LANE_COUNT; lane++) {
		greeting.heads[lane] = ledger_head(ha->subnet->ledger, lane);
		greeting.has[lane] = partner->intakes[lane].stored;
	}
	return greeting;
}

static void write_greeting(struct ha *ha, const struct greeting *greeting, struct packet *packet)
{
	packet->flags = greeting->whole * FLAG_WHOLE;
	packet->number = ++ha->replica.greetings;
	packet->standing = greeting->standing;
	packet->body_size = BODY_SIZE;
	for (size_t lane = 0; lane < LANE_COUNT; lane++) {
		field_put(packet->body + HEADS_AT + 8 * lane, FIELD(0, 0, 64),
			  greeting->heads[lane]);
		field_put(packet->body + HAS_AT + 8 * lane, FIELD(0, 0, 64), greeting->has[lane]);
	}
}

/* One that was overtaken or repeated says nothing. */
static void take_greeting(struct ha *ha, struct partner *partner, const struct packet *packet)
{
	bool knows_us = field_get(packet->body, BODY_OTHER_RUN) == ha->replica.run;
	struct greeting *said = &partner->said;
	bool was_whole = said->whole;

	if (packet->number <= said->number)
		return;
	*said = (struct greeting){ .number = packet->number,
				   .standing = packet->standing,
				   .whole = knows_us && packet->flags & FLAG_WHOLE };
	for (size_t lane = 0; lane < LANE_COUNT; lane++) {
		said->heads[lane] = field_get(packet->body + HEADS_AT + 8 * lane, FIELD(0, 0, 64));
		if (knows_us)
			said->has[lane] =
				field_get(packet->body + HAS_AT + 8 * lane, FIELD(0, 0, 64));
	}
	partner->heard_until = ha->now + COPY_LIFETIME;

	struct peer *peer = roster_find(ha, partner->port_guid);

	/* Only a standby follows, and the next poll may be a while off. */
	if (said->whole && peer_is(peer, SM_DISCOVERING) && !was_whole)
		peer_assume_state(peer, SM_STANDBY);
}

bool partner_is_heard(const struct ha *ha, const struct partner *partner)
{
	return ha->now < partner->heard_until;
}

/* Changes in bulk are no news: the standby asks for them. */
static bool has_news(const struct greeting *latest, const struct greeting *told)
{
	return memcmp(latest->heads, told->heads, LANE_BULK * sizeof(*told->heads)) != 0 ||
	       memcmp(latest->has, told->has, sizeof(told->has)) != 0 ||
	       latest->whole != told->whole || latest->standing != told->standing;
}

void greeting_step(struct ha *ha, struct partner *partner, struct peer *peer)
{
	struct greeting latest = compose(ha, partner);

	if (has_news(&latest, &partner->told) && partner_is_heard(ha, partner))
		partner->next_greeting = MIN(partner->next_greeting,
					     partner->misses ? partner->sent_at + NEWS_PAUSE : 0);
	if (ha->now >= partner->next_greeting) {
		struct packet request = { .subject = SUBJECT_GREETING,
					  .serial = ++partner->serial };

		if (!peer->lid || partner->misses % MISSES_PER_LID == 2)
			roster_ask_lid(ha, peer);
		write_greeting(ha, &latest, &request);
		partner_ask(ha, partner, &request);
		partner->told = latest;
		partner->misses++;
		partner->sent_at = ha->now;
		partner->next_greeting = ha->now + GREETING_RETRY;
	}
	ha_step_by(ha, partner->next_greeting);
}

void greeting_serve(struct ha *ha, struct partner *partner, const struct packet *request,
		    struct packet *answer)
{
	struct greeting latest = compose(ha, partner);

	/* Only an answer shows that a run is the present one: a request may have been replayed. */
	if (request->run != partner->run)
		partner->next_greeting = MIN(partner->next_greeting, partner->sent_at + NEWS_PAUSE);
	else if (field_get(request->body, BODY_OTHER_RUN) == ha->replica.run)
		take_greeting(ha, partner, request);
	write_greeting(ha, &latest, answer);
	field_put(answer->body, BODY_OTHER_RUN, partner->run);
}

void greeting_take_answer(struct ha *ha, struct partner *partner, const struct packet *answer)
{
	if (answer->serial <= partner->answered || answer->serial > partner->serial || !answer->run)
		return;
	if (answer->run != partner->run) {
		fetch_reset(partner, LANE_ORDERS);
		fetch_withdraw_offers(partner);
		partner->run = answer->run;
		partner->said = (struct greeting){ 0 };
		partner->in_step_until = 0;
	}
	take_greeting(ha, partner, answer);
	partner->answered = answer->serial;
	partner->denials = 0;
	if (answer->serial != partner->serial)
		return;
	partner->misses = 0;
	partner->next_greeting = ha->now + (partner->is_source ? GREET_MASTER : GREET_OTHERS);
}

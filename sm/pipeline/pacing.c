#include "sm/pipeline/pacing.h"

#include <glib.h>
#include <math.h>

/* What the scheduler and the kernel's jiffies may add to a round trip. */
#define SLACK MILLISECONDS(10)
/* How likely it may be that loss alone makes a live device look dead. */
#define FALSE_ALARM 1e-8

enum { ATTEMPTS_MIN = 3, ATTEMPTS_MAX = 24, LOSS_MEMORY = 128, SLOW_FACTOR = 3 };
/* OpenSM waits out this many timeouts, so a device that takes as long works elsewhere. */
enum { FULL_WAITS = 4 };

static uint64_t own_wait(const struct pace *pace)
{
	return MAX(2 * (uint64_t)pace->slowest, pace->allowance);
}

void pace_inherit(struct pace *pace, const struct pace *other)
{
	pace->allowance = MIN(UINT32_MAX, MAX(pace->allowance, own_wait(other)));
}

void pacing_set_limits(struct pacing *pacing, const struct pipeline_limits *limits)
{
	pacing->limits = *limits;
	pacing->window = limits->window;
}

static void note_round_trip(struct pacing *pacing, uint64_t round_trip)
{
	double error = (double)round_trip - pacing->round_trip;

	pacing->round_trip =
		pacing->round_trip ? pacing->round_trip + error / 8 : (double)round_trip + 1;
	pacing->deviation += (fabs(error) - pacing->deviation) / 4;
}

/* Only a reply proves loss, as opposed to a dead device. */
static void note_loss(struct pacing *pacing, unsigned lost, uint64_t now)
{
	double narrowest = MIN(pacing->limits.window, MAX(1, pacing->limits.window / 4));

	for (unsigned i = 0; i < lost; i++)
		pacing->loss += (1 - pacing->loss) / LOSS_MEMORY;
	pacing->loss -= pacing->loss / LOSS_MEMORY;
	if (pacing->loss < FALSE_ALARM)
		pacing->loss = 0;
	if (!lost) {
		pacing->window = MIN(pacing->limits.window, pacing->window + 1 / pacing->window);
	} else if (now - pacing->shrunk_at >= SHORTEST_FOR_GET) {
		pacing->window = MAX(narrowest, pacing->window / 2);
		pacing->shrunk_at = now;
	}
}

/* Karn's rule: only a request that was sent once is timed, and waits stay longer until then. */
void pacing_note_reply(struct pacing *pacing, struct pace *pace, const struct copies *copies,
		       uint64_t arrival)
{
	uint64_t since_first = arrival - MIN(arrival, copies->first_sent);
	uint64_t since_last = arrival - MIN(arrival, copies->last_sent);
	uint64_t allowance = 0;

	if (copies->count == 1) {
		pace->slowest = MIN(UINT32_MAX, MAX(since_last, pace->slowest - pace->slowest / 8));
		note_round_trip(pacing, since_last);
		note_loss(pacing, 0, arrival);
	} else if (since_last <= 2 * (uint64_t)pace->slowest + SLACK) {
		/* It came when the last copy's reply was due, so the others were probably lost. */
		allowance = MIN(pacing->limits.timeout, since_first * 3 / 2);
		note_loss(pacing, copies->count - 1, arrival);
	} else {
		/* The device is slow, and has yet to work through the copies of all in flight. */
		allowance = since_first * (copies->count + 1) * pacing->limits.per_target;
	}
	pace->allowance = MIN(UINT32_MAX, allowance);
}

static unsigned attempts_allowed(const struct pacing *pacing)
{
	if (!pacing->loss)
		return pacing->limits.attempts;
	double needed = MIN(ATTEMPTS_MAX, ceil(log(FALSE_ALARM) / log(MIN(pacing->loss, 0.9))));

	return MAX(pacing->limits.attempts, (unsigned)needed);
}

static uint64_t full_wait(const struct pacing *pacing, const struct request *request)
{
	return MAX(SHORTEST_FOR_GET, pacing->limits.timeout) * (request->slow ? SLOW_FACTOR : 1);
}

uint64_t pacing_due(const struct pacing *pacing)
{
	if (!pacing->round_trip)
		return pacing->limits.timeout;
	return MAX(SLACK, (uint64_t)(pacing->round_trip + 4 * pacing->deviation));
}

/* The wait for a target that is as quick as the rest of the fabric. */
static uint64_t usual_wait(const struct pacing *pacing, const struct request *request,
			   uint64_t shortest)
{
	uint64_t full = MAX(shortest, full_wait(pacing, request));

	if (request->slow || !pacing->round_trip)
		return full;
	uint64_t first = MAX(shortest, pacing_due(pacing));

	return MIN(full, first << MIN(request->attempts, ATTEMPTS_MAX));
}

uint64_t pacing_timeout(const struct pacing *pacing, const struct pace *pace,
			const struct request *request, bool is_set, uint64_t age)
{
	uint64_t full = full_wait(pacing, request);
	uint64_t usual = usual_wait(pacing, request, is_set ? SHORTEST_FOR_SET : SHORTEST_FOR_GET);
	uint64_t wait = MAX(usual, MIN(own_wait(pace), pacing->limits.attempts * full));
	uint64_t patience = MIN(pacing->limits.attempts, FULL_WAITS) * full;

	if (request->attempts + 1U < attempts_allowed(pacing))
		return wait;
	return MAX(wait, patience - MIN(patience, age));
}

bool pacing_gives_up(const struct pacing *pacing, const struct request *request, uint64_t age)
{
	unsigned allowed = attempts_allowed(pacing);

	/* A slow target has longer waits, and so fewer of them. */
	return request->attempts >= allowed ||
	       (request->attempts >= ATTEMPTS_MIN && age >= allowed * full_wait(pacing, request));
}

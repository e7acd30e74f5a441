#include "sm/pipeline/pacing.h"

#include <glib.h>
#include <math.h>

#include "ib/base/time.h"

/* The kernel counts timeouts in jiffies, which may be this long. */
#define SHORTEST_TIMEOUT MILLISECONDS(10)
/* How likely it may be that loss alone makes a live device look dead. */
#define FALSE_ALARM 1e-8

enum { ATTEMPTS_MAX = 24, LOSS_MEMORY = 128, SLOW_FACTOR = 3 };

void pacing_set_limits(struct pacing *pacing, const struct pipeline_limits *limits)
{
	pacing->limits = *limits;
	pacing->window = limits->window;
}

void pacing_note_reply(struct pacing *pacing, uint64_t round_trip, unsigned attempts, uint64_t now)
{
	double error = (double)round_trip - pacing->round_trip;
	double narrowest = MIN(pacing->limits.window, MAX(1, pacing->limits.window / 4));

	pacing->round_trip =
		pacing->round_trip ? pacing->round_trip + error / 8 : (double)round_trip + 1;
	pacing->deviation += (fabs(error) - pacing->deviation) / 4;
	for (unsigned lost = 1; lost < attempts; lost++)
		pacing->loss += (1 - pacing->loss) / LOSS_MEMORY;
	pacing->loss -= pacing->loss / LOSS_MEMORY;
	if (pacing->loss < FALSE_ALARM)
		pacing->loss = 0;
	if (attempts == 1) {
		pacing->window = MIN(pacing->limits.window, pacing->window + 1 / pacing->window);
	} else if (now - pacing->shrunk_at >= SHORTEST_TIMEOUT) {
		pacing->window = MAX(narrowest, pacing->window / 2);
		pacing->shrunk_at = now;
	}
}

uint64_t pacing_timeout(const struct pacing *pacing, const struct request *request,
			uint64_t slowest)
{
	uint64_t longest = pacing->limits.timeout;

	if (request->slow)
		return SLOW_FACTOR * longest;
	/* No device is given up before it has had the full time, twice. */
	if (!pacing->round_trip || request->attempts + 2U >= pacing_attempts(pacing))
		return longest;
	uint64_t usual = MAX((uint64_t)(pacing->round_trip + 4 * pacing->deviation), 2 * slowest);

	return MIN(longest, MAX(usual, SHORTEST_TIMEOUT) << MIN(request->attempts, 2));
}

unsigned pacing_attempts(const struct pacing *pacing)
{
	if (!pacing->loss)
		return pacing->limits.attempts;
	double needed = MIN(ATTEMPTS_MAX, ceil(log(FALSE_ALARM) / log(MIN(pacing->loss, 0.9))));

	return MAX(pacing->limits.attempts, (unsigned)needed);
}

#include "sm/daemon/choice.h"

#include <errno.h>

#include "sm/core/copies.h"
#include "sm/daemon/state.h"
#include "sm/policy/change.h"
#include "sm/policy/shared.h"

struct policy *choice_with_options(const struct daemon *daemon, const struct policy *written)
{
	const struct daemon_options *options = &daemon->options;
	struct policy *policy = policy_copy(written);

	if (options->device || options->port)
		policy->manager.port_guid = 0;
	policy->manager.device = options->device ?: policy->manager.device;
	policy->manager.port = options->port ?: policy->manager.port;
	policy->routing.lanes = options->lanes ?: policy->routing.lanes;
	if (options->has_priority)
		policy->manager.priority = options->priority;
	return policy;
}

/* The file's own policy is preferred, since messages can then give its lines. */
static struct policy *compose(const struct policy_source *file, GBytes *shared, struct error *err)
{
	return g_bytes_equal(shared, file->shared) ? policy_copy(file->policy) :
						     policy_compose(shared, file->policy, err);
}

struct policy *choice_compose(const struct policy_source *file, const struct edition *edition,
			      GBytes **shared, struct error *err)
{
	g_autoptr(GBytes) bytes = digest_equal(edition->digest, file->digest) ?
					  g_bytes_ref(file->shared) :
					  edition_unpack(edition, err);
	struct policy *policy = bytes ? compose(file, bytes, err) : NULL;

	if (policy && shared)
		*shared = g_steal_pointer(&bytes);
	return policy;
}

/* `written` with the options, if this manager can run on it without a restart. */
static struct policy *if_usable(struct daemon *daemon, const struct policy *written,
				struct error *err)
{
	const struct policy *running = slot_hold(&daemon->subnet.policy);
	struct policy *policy = choice_with_options(daemon, written);
	struct policy *trial = policy_copy(policy);
	int status = 0;

	if (daemon->succession.has_started)
		status = policy_succeed(trial, running, NULL, NO_PORT, err);
	if (!status && daemon->attached && !policy_allows_manager(policy, daemon->subnet.port_guid))
		status = error_set(err, -EPERM, "its manager.allowed leaves out this manager");
	if (status)
		shared_release(g_steal_pointer(&policy));
	shared_release(trial);
	shared_release(running);
	return policy;
}

static bool has_partitions(struct daemon *daemon)
{
	const struct policy *running = slot_hold(&daemon->subnet.policy);
	bool has = running->partitions.count;

	shared_release(running);
	return has;
}

struct candidate {
	struct policy *policy;
	GBytes *shared;
	unsigned flags;
};

static void try_candidate(struct daemon *daemon, const struct policy_source *file,
			  const struct candidate *candidate, struct choice *choice)
{
	bool is_file = g_bytes_equal(candidate->shared, file->shared);

	if (!is_file && copies_are_exposed(&daemon->subnet, file->policy)) {
		error_set(&choice->fault, -EPERM,
			  "the fabric has M_Keys, but copies are not signed; set a "
			  "replication_secret on every manager");
	} else if (!is_file && !candidate->policy->partitions.count &&
		   !(candidate->flags & EDITION_OPENED) && has_partitions(daemon)) {
		choice->would_open = true;
		error_set(&choice->fault, -EPERM,
			  "it declares no partitions, so every host would reach every other");
	} else if ((choice->policy = if_usable(daemon, candidate->policy, &choice->fault))) {
		choice->shared = g_bytes_ref(candidate->shared);
	}
}

static void fall_back(struct daemon *daemon, const struct policy_source *file, GBytes *fallback,
		      struct choice *choice)
{
	GBytes *shared =
		copies_are_exposed(&daemon->subnet, file->policy) ? file->shared : fallback;
	struct policy *written = compose(file, shared, NULL);

	choice->policy = choice_with_options(daemon, written ?: file->policy);
	choice->shared = g_bytes_ref(written ? shared : file->shared);
	shared_release(written);
}

/* Takes over `limit`. A policy without partitions keeps nobody apart, so it limits nothing. */
static void add_limit(struct choice *choice, struct policy *limit, uint64_t mark)
{
	struct policy *policy = choice->policy;

	if (!limit->partitions.count) {
		shared_release(limit);
		return;
	}
	policy->subnet.enforce_partitions |= limit->subnet.enforce_partitions;
	policy->keys.m_key_level = MAX(policy->keys.m_key_level, limit->keys.m_key_level);
	limit->limit = policy->limit;
	policy->limit = limit;
	choice->mark = mark;
}

struct choice choice_make(struct daemon *daemon, const struct policy_source *file,
			  const struct editions *editions, GBytes *fallback)
{
	struct candidate candidates[EDITIONS_MAX] = { 0 }, *best = NULL;
	struct choice choice = { 0 };

	for (unsigned i = 0; i < editions->count; i++) {
		struct candidate *each = &candidates[i];

		each->flags = editions->at[i].flags;
		each->policy = choice_compose(file, &editions->at[i], &each->shared, &choice.fault);
		if (each->policy &&
		    (!best || (each->policy->partitions.count && !best->policy->partitions.count)))
			best = each;
	}
	if (best)
		try_candidate(daemon, file, best, &choice);
	if (!choice.policy)
		fall_back(daemon, file, fallback, &choice);
	for (struct candidate *each = candidates; each < candidates + editions->count; each++) {
		if (!each->policy)
			continue;
		if (g_bytes_equal(each->shared, choice.shared))
			shared_release(each->policy);
		else
			add_limit(&choice, each->policy, editions->mark);
		g_bytes_unref(each->shared);
	}
	return choice;
}

void choice_clear(struct choice *choice)
{
	shared_release(choice->policy);
	g_bytes_unref(choice->shared);
}

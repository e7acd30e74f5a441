#include <errno.h>
#include <inttypes.h>

#include "ib/names.h"
#include "ib/wire.h"
#include "sm/core/json.h"
#include "sm/core/snapshot.h"
#include "sm/daemon/choice.h"
#include "sm/daemon/state.h"
#include "sm/policy/change.h"
#include "sm/policy/opening.h"
#include "sm/policy/shared.h"
#include "sm/policy/tenants/tenants.h"

/* A file_record in the ledger. Its digest comes first. */
enum {
	FILE_MARK = FIELD(sizeof(struct digest), 0, 64),
	FILE_WAITS = FIELD(sizeof(struct digest) + 8, 0, 1),
	FILE_FORCED = FIELD(sizeof(struct digest) + 8, 1, 1),
	FILE_FROM_OLDER = FIELD(sizeof(struct digest) + 8, 2, 1),
	FILE_RECORD_SIZE = sizeof(struct digest) + 9,
};

bool source_load(const struct daemon *daemon, struct policy_source *source, bool is_starting,
		 struct error *err)
{
	const char *path = daemon->options.policy_path;
	struct policy *policy = !path	    ? policy_default() :
				is_starting ? policy_load_leniently(path, err) :
					      policy_load(path, err);

	*source = (struct policy_source){ policy, policy ? policy_share(policy, err) : NULL, {} };
	if (source->shared)
		source->digest = digest_of(source->shared);
	else
		source_clear(source);
	return source->shared;
}

void source_clear(struct policy_source *source)
{
	shared_release(source->policy);
	g_bytes_unref(source->shared);
	*source = (struct policy_source){ 0 };
}

void succession_init(struct succession *succession)
{
	pthread_mutex_init(&succession->lock, NULL);
}

void succession_destroy(struct succession *succession)
{
	source_clear(&succession->file);
	g_bytes_unref(succession->shared);
	pthread_mutex_destroy(&succession->lock);
}

static void store_record(struct daemon *daemon)
{
	const struct file_record *record = &daemon->succession.record;
	uint8_t bytes[FILE_RECORD_SIZE] = { 0 };

	memcpy(bytes, &record->digest, sizeof(record->digest));
	field_put(bytes, FILE_MARK, record->mark);
	field_put(bytes, FILE_WAITS, record->waits);
	field_put(bytes, FILE_FORCED, record->forced);
	field_put(bytes, FILE_FROM_OLDER, record->from_older);
	if (!daemon->options.observe)
		ledger_put(daemon->subnet.ledger, LEDGER_POLICY_FILE, "", 1, bytes, sizeof(bytes));
}

static void recall_record(void *context, const struct ledger_record *stored)
{
	struct file_record *record = context;

	if (stored->value_size < FILE_RECORD_SIZE)
		return;
	memcpy(&record->digest, stored->value, sizeof(record->digest));
	record->mark = field_get(stored->value, FILE_MARK);
	record->waits = field_get(stored->value, FILE_WAITS);
	record->forced = field_get(stored->value, FILE_FORCED);
	record->from_older = field_get(stored->value, FILE_FROM_OLDER);
}

/* An observer shows what its own file would do, whatever its disk holds. */
static struct editions read_editions(struct daemon *daemon)
{
	return daemon->options.observe ? (struct editions){ 0 } :
					 editions_read(daemon->subnet.ledger);
}

static bool is_in_force(const struct editions *editions, struct digest digest)
{
	return editions->count == 1 && editions_hold(editions, digest);
}

/* An earlier policy counts as an edit only if this file held the present one just before. */
static bool is_edit(const struct file_record *record, const struct editions *editions,
		    struct digest digest)
{
	if (digest_equal(digest, record->digest))
		return record->waits && record->mark == editions->mark;
	return !editions_have_held(editions, digest) || editions_hold(editions, record->digest);
}

static bool is_older(const struct file_record *record, const struct editions *editions,
		     struct digest digest)
{
	return editions_have_held(editions, digest) ||
	       (digest_equal(digest, record->digest) &&
		(record->mark != editions->mark || record->from_older));
}

/* Whether the file that this host last read has been overtaken. */
static bool file_is_stale(const struct file_record *record, const struct editions *editions)
{
	return editions->count && record->mark && !editions_hold(editions, record->digest) &&
	       is_older(record, editions, record->digest);
}

static enum verdict judge(struct daemon *daemon, const struct offer *offer,
			  const struct editions *editions)
{
	const struct file_record *record = &daemon->succession.record;
	struct digest digest = offer->source.digest;
	bool older = is_older(record, editions, digest);
	bool is_edited = !digest_equal(digest, record->digest);

	if (is_in_force(editions, digest))
		return VERDICT_SAME;
	bool is_meant = offer->force || is_edited ||
			(!offer->by_signal && (!older || editions_hold(editions, digest)));

	if (editions->count && (!is_meant || (older && daemon->subnet.role == SM_STANDBY)))
		return VERDICT_OLDER;
	return daemon->subnet.role == SM_MASTER ? VERDICT_COMMIT : VERDICT_WAIT;
}

/* An edit of an overtaken file brings back all that was revoked since. */
static int check_regained(const struct daemon *daemon, const struct policy *next,
			  const struct policy *running, const struct fabric *fabric, port_id self,
			  struct error *err)
{
	port_id port = fabric ? policy_find_regainer(next, running, daemon->succession.file.policy,
						     fabric, self) :
				NO_PORT;

	return port == NO_PORT ?
		       0 :
		       error_set(err, -EPERM,
				 "%s was older than the policy in force before this edit, and "
				 "would give %s a partition back. Edit what `maism policy` prints "
				 "instead, or use `maism reload --force`",
				 next->path, port_name(fabric, port).text);
}

static int check_tenants(struct daemon *daemon, const struct policy *next,
			 const struct policy *running, bool force, const struct fabric *fabric,
			 port_id self, struct error *err)
{
	enum dialect dialect = fabric ? fabric->dialect : DIALECT_INFINIBAND;
	struct tenants *tenants = tenants_new();

	tenants_follow(tenants, daemon->subnet.ledger, NULL);

	int status = force ? 0 : tenants_check_policy(tenants, next, running, dialect, err);

	if (!status && fabric)
		status = tenants_check_room(tenants, next, fabric, self, err);
	tenants_free(tenants);
	return status;
}

/* Fills in the changes, unless the offer cannot take the place of the running policy. */
static int check(struct daemon *daemon, struct offer *offer, const struct editions *editions,
		 const struct fabric *fabric, port_id self, struct error *err)
{
	const struct policy *running = slot_hold(&daemon->subnet.policy);
	struct choice choice = { 0 };

	if (offer->verdict == VERDICT_OLDER)
		choice = choice_make(daemon, &offer->source, editions, daemon->succession.shared);
	else
		choice.policy = choice_with_options(daemon, offer->source.policy);
	offer->changes = policy_compare(running, choice.policy, fabric, self);
	int status = policy_succeed(choice.policy, running, fabric, self, err);

	if (!status && !offer->force)
		status = policy_check_opening(choice.policy, running, fabric, self, err);
	status = status ?:
			  check_tenants(daemon, choice.policy, running, offer->force, fabric, self,
					err);
	if (!status && !offer->force && offer->verdict == VERDICT_COMMIT &&
	    file_is_stale(&daemon->succession.record, editions))
		status = check_regained(daemon, choice.policy, running, fabric, self, err);
	if (status)
		json_decref(g_steal_pointer(&offer->changes));
	choice_clear(&choice);
	shared_release(running);
	return status;
}

/* Takes over `file`. */
static void take_file(struct succession *succession, struct policy_source *file,
		      const struct editions *editions, bool waits, bool forced)
{
	struct file_record *record = &succession->record;

	if (waits || !digest_equal(file->digest, record->digest))
		*record = (struct file_record){ file->digest, editions->mark, waits, forced,
						waits && file_is_stale(record, editions) };
	source_clear(&succession->file);
	succession->file = *file;
	*file = (struct policy_source){ 0 };
	succession->refusal.text[0] = '\0';
}

static void append(struct editions *editions, const struct policy *policy, GBytes *shared,
		   unsigned flags)
{
	editions_replace(editions, shared,
			 flags | (policy->partitions.count ? EDITION_PARTITIONED : 0));
}

/* An edit that no reload on the master has checked must pass the same guard, before any write. */
static void guard_edit(struct daemon *daemon, const struct editions *editions,
		       const struct fabric *fabric, port_id self)
{
	struct succession *succession = &daemon->succession;
	struct error err;

	for (unsigned i = 0; i < editions->count && !succession->record.forced; i++) {
		struct policy *stored =
			choice_compose(&succession->file, &editions->at[i], NULL, NULL);

		if (stored &&
		    (policy_check_opening(succession->file.policy, stored, fabric, self, &err) ||
		     check_tenants(daemon, succession->file.policy, stored, false, fabric, self,
				   &err)))
			succession->refusal = err;
		if (stored && fabric && succession->record.from_older &&
		    policy_find_regainer(succession->file.policy, stored, succession->file.policy,
					 fabric, self) != NO_PORT)
			succession->record.waits = false;
		shared_release(stored);
	}
}

/* Whether the file's shared part is to be in force ahead of the ledger's. */
static bool edit_leads(struct daemon *daemon, const struct editions *editions,
		       const struct fabric *fabric, port_id self)
{
	struct succession *succession = &daemon->succession;
	struct file_record *record = &succession->record;
	bool is_standby = daemon->subnet.role == SM_STANDBY;

	if (!editions->count || record->mark != editions->mark ||
	    is_in_force(editions, record->digest))
		record->waits = false;
	record->from_older |=
		record->waits && is_standby && editions_have_held(editions, record->digest);
	record->mark = record->mark ?: editions->mark;
	if (!record->waits || is_standby)
		return false;
	guard_edit(daemon, editions, fabric, self);
	return record->waits && !*succession->refusal.text;
}

static void report_postponed(struct journal *journal, const struct policy *running,
			     const struct policy *next)
{
	json_auto_t *changes = policy_compare(running, next, NULL, NO_PORT);
	g_autoptr(GString) postponed = g_string_new(NULL);
	json_t *setting;
	size_t i;

	json_array_foreach(json_object_get(changes, "settings"), i, setting)
		if (strcmp(json_text_at(setting, "needs"), "restart") == 0)
			g_string_append_printf(postponed, "%s%s", postponed->len ? ", " : "",
					       json_text_at(setting, "setting"));
	journal_close_problem(journal, "restart_needed", "");
	if (postponed->len)
		journal_open_problem(journal, SEVERITY_WARNING, "restart_needed", "",
				     "these settings take effect only at a restart: %s",
				     postponed->str);
}

/* A new policy costs the sweep a pass over every port, so one that is no news is not published. */
static void publish(struct daemon *daemon, const struct choice *choice, bool is_reload)
{
	struct succession *succession = &daemon->succession;
	struct subnet *subnet = &daemon->subnet;

	if (!is_reload && choice->mark == succession->mark &&
	    g_bytes_equal(choice->shared, succession->shared))
		return;
	const struct policy *running = slot_hold(&subnet->policy);

	if (succession->has_started) {
		report_postponed(subnet->journal, running, choice->policy);
		policy_succeed(choice->policy, running, NULL, NO_PORT, NULL);
	}
	g_bytes_unref(succession->shared);
	succession->shared = g_bytes_ref(choice->shared);
	succession->mark = choice->mark;
	slot_publish(&subnet->policy, shared_hold(choice->policy));
	daemon_wake_tasks(daemon);
	shared_release(running);
}

static void report_file(struct daemon *daemon, const struct editions *editions)
{
	const struct succession *succession = &daemon->succession;
	const struct policy *file = succession->file.policy;
	struct journal *journal = daemon->subnet.journal;

	if (succession->record.waits && *succession->refusal.text)
		journal_open_problem(journal, SEVERITY_ERROR, "policy_refused", "stored",
				     "the policy was refused, and the stored one stays: %s, or "
				     "start with --force",
				     succession->refusal.text);
	else
		journal_close_problem(journal, "policy_refused", "stored");
	if (file->topology.fault)
		journal_open_problem(journal, SEVERITY_ERROR, "plan_unreadable", "",
				     "the cabling plan in topology.file cannot be used: %s. A "
				     "stored policy stays in force; without one, an enforced plan "
				     "lets no new link up. Correct the file, and reload",
				     file->topology.fault);
	else
		journal_close_problem(journal, "plan_unreadable", "");
	if (succession->is_from_file || !file->from_file || file->topology.fault ||
	    editions->count != 1 || *succession->refusal.text)
		journal_close_problem(journal, "policy_file_differs", "");
	else if (is_older(&succession->record, editions, succession->file.digest))
		journal_open_problem(
			journal, SEVERITY_WARNING, "policy_file_differs", "",
			"%s is older than the policy in force, generation %" PRIu64
			", which stays. "
			"Replace it with the master's file or with what `maism policy` prints, and "
			"reload",
			file->path, succession->generation);
	else
		journal_open_problem(
			journal, SEVERITY_WARNING, "policy_file_differs", "",
			"%s differs from the policy in force, generation %" PRIu64 ". To apply it, "
			"give it to the master and reload there. Otherwise replace it with what "
			"`maism policy` prints, and reload",
			file->path, succession->generation);
}

static void report_editions(struct daemon *daemon, const struct editions *editions,
			    const struct choice *choice)
{
	struct journal *journal = daemon->subnet.journal;

	if (editions->count > 1)
		journal_open_problem(journal, SEVERITY_ERROR, "policy_conflict", "",
				     "%u policies were applied while the managers could not reach "
				     "each other, so a port keeps only the partitions that all of "
				     "them give it. `maism policy` prints them; put the right one "
				     "in the master's file, and run `maism reload` there",
				     editions->count);
	else
		journal_close_problem(journal, "policy_conflict", "");
	if (*choice->fault.text)
		journal_open_problem(journal, SEVERITY_ERROR, "policy_unusable", "",
				     "this manager cannot use the fabric's policy: %s. It keeps "
				     "its own, less any "
				     "membership that it can tell was withdrawn. Run the same "
				     "version and flags on "
				     "every manager, or correct the master's file and reload there",
				     choice->fault.text);
	else
		journal_close_problem(journal, "policy_unusable", "");
}

/* Puts in force what follows from the file and the editions. Only a sweep may begin a term. */
static void settle(struct daemon *daemon, struct editions *editions, const struct fabric *fabric,
		   port_id self, bool begins_term, bool is_reload)
{
	struct succession *succession = &daemon->succession;
	const struct policy_source *file = &succession->file;
	bool leads = edit_leads(daemon, editions, fabric, self);
	GBytes *fallback =
		leads || (is_reload && !editions->count) ? file->shared : succession->shared;
	struct choice choice =
		choice_make(daemon, file, leads ? &(struct editions){ 0 } : editions, fallback);
	bool commits = choice.would_open ||
		       (begins_term && (leads || (!editions->count && choice.policy->from_file)));

	/* What has arrived in the meantime must not be overwritten unseen. */
	if (commits && daemon->subnet.role == SM_MASTER && editions_are_current(editions)) {
		append(editions, choice.policy, choice.shared, EDITION_UNASKED);
		succession->record.waits = succession->record.from_older = false;
		succession->record.mark = editions->mark;
		choice.fault.text[0] = '\0';
	} else if (daemon->subnet.role == SM_MASTER) {
		editions_tidy(editions);
	}
	store_record(daemon);
	publish(daemon, &choice, is_reload);
	uint64_t generation = editions->count ? editions->at[0].generation : 0;

	succession->is_from_file = g_bytes_equal(choice.shared, file->shared);
	if (atomic_exchange(&succession->generation, generation) != generation && generation &&
	    !succession->is_from_file && !*choice.fault.text)
		journal_event(daemon->subnet.journal, SEVERITY_INFO, "policy_adopted",
			      "generation %" PRIu64 " of the fabric's policy is in force",
			      generation);
	report_file(daemon, editions);
	report_editions(daemon, editions, &choice);
	choice_clear(&choice);
}

/* It changes whenever the role does, or another manager's policy arrives. */
static uint64_t news(struct subnet *subnet)
{
	return editions_received(subnet->ledger) * (SM_MASTER + 1) + subnet->role;
}

bool succession_is_due(struct daemon *daemon)
{
	return daemon->succession.followed != news(&daemon->subnet);
}

static int take_offer(struct daemon *daemon, struct offer *offer, struct editions *editions,
		      const struct fabric *fabric, port_id self, struct error *err)
{
	struct succession *succession = &daemon->succession;

	offer->verdict = judge(daemon, offer, editions);
	int status = check(daemon, offer, editions, fabric, self, err);

	if (status || offer->dry_run)
		return status;
	if (offer->verdict == VERDICT_COMMIT)
		append(editions, offer->source.policy, offer->source.shared, 0);
	take_file(succession, &offer->source, editions, offer->verdict == VERDICT_WAIT,
		  offer->force);
	return 0;
}

static int commit(struct daemon *daemon, struct offer *offer, bool by_sweep,
		  const struct fabric *fabric, port_id self, struct error *err)
{
	struct succession *succession = &daemon->succession;
	struct subnet *subnet = &daemon->subnet;

	pthread_mutex_lock(&succession->lock);
	uint64_t heard = news(subnet), term = subnet->term;
	struct editions editions = read_editions(daemon);
	bool begins_term = by_sweep && subnet->role == SM_MASTER && succession->swept_term != term;
	int status = offer ? take_offer(daemon, offer, &editions, fabric, self, err) : 0;

	if (offer ? !status && !offer->dry_run : begins_term || heard != succession->followed) {
		settle(daemon, &editions, fabric, self, begins_term, offer);
		succession->followed = heard;
	}
	if (begins_term && editions_are_current(&editions))
		succession->swept_term = term;
	pthread_mutex_unlock(&succession->lock);
	editions_clear(&editions);
	if (offer)
		source_clear(&offer->source);
	return status;
}

int succession_commit(struct daemon *daemon, struct offer *offer, struct error *err)
{
	const struct snapshot *snapshot = slot_hold(&daemon->subnet.snapshot);
	const struct fabric *fabric = snapshot ? snapshot->named ?: snapshot->fabric : NULL;
	int status = commit(daemon, offer, false, fabric, snapshot ? snapshot->self : NO_PORT, err);

	shared_release(snapshot);
	return status;
}

void succession_follow(void *listener, const struct fabric *fabric, port_id self)
{
	struct daemon *daemon = listener;
	const struct subnet *subnet = &daemon->subnet;

	while (subnet->role == SM_MASTER &&
	       (succession_is_due(daemon) || daemon->succession.swept_term != subnet->term))
		commit(daemon, NULL, true, fabric, self, NULL);
}

void succession_start(struct daemon *daemon, struct policy_source *file)
{
	struct succession *succession = &daemon->succession;
	struct editions editions = read_editions(daemon);

	ledger_each(daemon->subnet.ledger, LEDGER_POLICY_FILE, recall_record, &succession->record);
	/* A plan that has gone missing is no edit. */
	bool waits = is_edit(&succession->record, &editions, file->digest) &&
		     !(file->policy->topology.fault && editions.count);
	bool was_forced =
		succession->record.forced && digest_equal(succession->record.digest, file->digest);

	take_file(succession, file, &editions, waits, daemon->options.force || was_forced);
	succession->shared = g_bytes_ref(succession->file.shared);
	succession->followed = news(&daemon->subnet);
	slot_publish(&daemon->subnet.policy, choice_with_options(daemon, succession->file.policy));
	settle(daemon, &editions, NULL, NO_PORT, false, false);
	succession->has_started = true;
	editions_clear(&editions);
}

const struct policy *succession_hold_file(struct daemon *daemon, GBytes **shared)
{
	struct succession *succession = &daemon->succession;

	pthread_mutex_lock(&succession->lock);
	const struct policy *file = shared_hold(succession->file.policy);

	if (shared)
		*shared = g_bytes_ref(succession->shared);
	pthread_mutex_unlock(&succession->lock);
	return file;
}

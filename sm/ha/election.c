/*
 * The role, as a function of the latest survey and of what each manager last answered.
 *
 * Any master is followed. With none, the best candidate takes the fabric, but only on a survey
 * that began after the last doubt, and once every manager in it has answered or run out of time.
 */
#include "sm/ha/state.h"

#define LEASE_RENEWAL MILLISECONDS(500)
#define CATCH_UP_PATIENCE SECONDS(15)
#define RETIREMENT_PATIENCE SECONDS(1)

enum { STANDBY_DISCOVERY_INTERVALS = 6, IDLE_PER_DISCOVERY = 20 };

struct candidate election_self(const struct ha *ha)
{
	return (struct candidate){
		.info = {
			.port_guid = ha->subnet->port_guid,
			.sm_key = policy_sm_key(ha->policy, ha->subnet->dialect),
			/* Some standbys take a count that stands still for a hung master. */
			.activity = ha->subnet->smps_sent + ha->now / POLL_RETRY,
			.priority = ha->reclaiming ? PRIORITY_MAX : ha->policy->manager.priority,
			.state = ha->subnet->role,
		},
		.version = PACKET_VERSION,
		.standing = standing_shown(ha),
		.yielded = ha->yielded,
		.knows_tenants = !ha->replica.refuses_tenants || ha->subnet->has_tenants,
		.lacks_partitions = !ha->policy->partitions.count,
	};
}

/*
 * OpenSM steps down as soon as it sees a better manager, without waiting for an answer. So it is
 * shown none that does not want the fabric, that may yet find a reason to refuse it, or whose
 * SA still has questions for it.
 */
bool election_hides(const struct ha *ha)
{
	bool may_object = (!ha->decided && !ha->policy->partitions.count && !ha->subnet->force) ||
			  (ha->survey && *ha->survey->plane.text);

	return ha->subnet->role != SM_MASTER &&
	       (ha->yielded || ha->retiring || may_object || ha->subnet->reading_groups);
}

enum sm_state election_shown_state(const struct ha *ha)
{
	return election_hides(ha) ? SM_NOT_ACTIVE :
	       ha->claim.is_shown ? SM_MASTER :
				    ha->subnet->role;
}

void election_doubt(struct ha *ha)
{
	ha->doubt_time = ha->now;
	ha->doubt_survey = ha->survey ? ha->survey->number : 0;
}

static void change_role(struct ha *ha, enum sm_state role)
{
	struct subnet *subnet = ha->subnet;

	if (subnet->role == SM_MASTER) {
		subnet_clear_survey(subnet, 0);
		/* It has watched the fabric until now, and a routine discovery would slow its
		 * successor.
		 */
		ha->survey_time = ha->now;
		election_doubt(ha);
		ha->contested = false;
		journal_close_problem(subnet->journal, "two_masters", NULL);
	}
	if (role == SM_MASTER) {
		subnet->write_lease = ha->now + WRITE_LEASE;
		ha->yielded = false;
		ha->leader = ha->heir = NULL;
		strays_read_custody(ha);
	}
	replica_stop(ha);
	subnet_set_role(subnet, role);
	ha_step_by(ha, 0);
}

void election_set_role(struct ha *ha, enum sm_state role, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_vsnprintf(ha->reason, sizeof(ha->reason), format, args);
	va_end(args);
	ha->decided |= role != SM_DISCOVERING;
	if (role == ha->subnet->role)
		return;
	journal_event(ha->subnet->journal, SEVERITY_INFO, "role", "now %s: %s", sm_state_name(role),
		      ha->reason);
	change_role(ha, role);
}

static void request_discovery(struct ha *ha)
{
	/* A manager that no survey has shown may be on a port that the sweep does not know. */
	if (!ha->discovery_requested)
		subnet_request_sweep(ha->subnet, ha->now < ha->next_hinted_discovery ?
							 SWEEP_SURVEY :
							 SWEEP_ROLL_CALL);
	ha->discovery_requested = true;
}

static void discover_after(struct ha *ha, uint64_t pause)
{
	if (ha->now >= ha->survey_time + pause)
		request_discovery(ha);
	else
		ha_step_by(ha, ha->survey_time + pause);
}

/* Asks for a survey unless the latest is fresh. */
static bool has_fresh_survey(struct ha *ha)
{
	if (ha->survey->number > ha->doubt_survey && ha->survey->started >= ha->doubt_time)
		return true;
	request_discovery(ha);
	return false;
}

/* The misses after which it is taken not to be a master. */
static unsigned patience_for(const struct ha *ha, const struct peer *peer)
{
	bool was_master = peer->heard && peer->as.info.state == SM_MASTER;

	if (!peer->present && !peer->heard)
		return ha->subnet->role == SM_MASTER ? 0 : MISSES_SUSPECT;
	if (!peer->present)
		return was_master ? MISSES_GONE : 0;
	if (ha->subnet->role == SM_MASTER)
		return MISSES_GONE;
	return was_master && !peer->as.version ? MISSES_HUNG_FOREIGN : MISSES_HUNG;
}

static struct peer *awaited_peer(const struct ha *ha)
{
	for_each_peer(ha, peer)
		if (!(peer->heard_since_survey && peer_is_alive(peer)) &&
		    peer->misses < patience_for(ha, peer))
			return peer;
	return NULL;
}

/* A stranger is passed over on request, or if it is merely unlisted and M_Keys can keep it out. */
static bool may_override(const struct ha *ha, const struct peer *peer)
{
	if (stray_is_overridden(ha, peer))
		return true;
	if (ha->subnet->observe || !ha_distrust(ha, &peer->as.info))
		return false;
	return ha->subnet->role == SM_MASTER || ha->subnet->force ||
	       (peer->as.info.sm_key == election_self(ha).info.sm_key && ha->policy->secrets.m_key);
}

static struct peer *best_master(const struct ha *ha)
{
	struct peer *best = NULL, *stray = NULL;

	for_each_peer(ha, peer) {
		struct peer **place = stray_fault(ha, peer) ? &stray : &best;

		if (peer_is(peer, SM_MASTER) && !may_override(ha, peer) &&
		    peer_is_better(peer, *place))
			*place = peer;
	}
	return best ?: stray;
}

struct peer *election_best_other(const struct ha *ha, enum sm_state least)
{
	struct peer *best = NULL;

	for_each_peer(ha, peer)
		if ((peer_is(peer, SM_STANDBY) || peer_is(peer, least)) &&
		    !ha_distrust(ha, &peer->as.info) && !stray_fault(ha, peer) &&
		    ha->now >= peer->declined_until && peer_is_better(peer, best))
			best = peer;
	return best;
}

static struct peer *better_candidate(const struct ha *ha)
{
	struct candidate self = election_self(ha);
	struct peer *best = election_best_other(ha, SM_DISCOVERING);

	return best && candidate_outranks(&best->as, &self) ? best : NULL;
}

/* The better of two masters writes nothing until the other has handed over. */
static void contest(struct ha *ha, struct peer *other)
{
	struct candidate self = election_self(ha);

	ha->subnet->write_lease = 0;
	ha->contested = true;
	if (candidate_outranks(&other->as, &self) && !stray_fault(ha, other)) {
		handover_begin(ha, other, false, 0);
		return;
	}
	journal_open_problem(ha->subnet->journal, SEVERITY_ERROR, "two_masters", "",
			     "%s is master too. Nothing is written until it hands over; if it does "
			     "not, stop it",
			     other->name);
	traps_nudge(ha, other);
}

static void consider_handover(struct ha *ha)
{
	struct candidate self = election_self(ha);
	struct peer *successor = election_best_other(ha, SM_STANDBY);

	if (ha->retiring && successor)
		handover_begin(ha, successor, true, RETIREMENT_PATIENCE);
	else if (ha->retiring)
		election_set_role(ha, SM_NOT_ACTIVE,
				  "it is stopping, and no standby can take over");
	else if (successor && candidate_outranks(&successor->as, &self))
		handover_begin(ha, successor, false, CATCH_UP_PATIENCE);
}

static void reign(struct ha *ha)
{
	struct peer *other = best_master(ha);

	ha_step_by(ha, ha->now + LEASE_RENEWAL);
	if (*ha->survey->plane.text) {
		election_set_role(ha, SM_DISCOVERING,
				  "a planarized fabric has been cabled to its own");
		return;
	}
	if (*ha->survey->objection && !ha->subnet->force) {
		election_set_role(ha, SM_DISCOVERING,
				  "a partitioned fabric has been cabled to its own");
		return;
	}
	if (other && !ha->retiring) {
		contest(ha, other);
		return;
	}
	if (ha->contested) {
		/* The other may have written anything, so this term's knowledge is void. */
		election_set_role(ha, SM_DISCOVERING, "its contest with another master is over");
		return;
	}
	ha->subnet->write_lease = ha->now + WRITE_LEASE;
	if (has_fresh_survey(ha) && ha->subnet->survey_cleared != ha->survey->number &&
	    !awaited_peer(ha) && !standing_defers(ha))
		subnet_clear_survey(ha->subnet, ha->survey->number);
	if (ha->subnet->role == SM_MASTER)
		consider_handover(ha);
}

static void follow(struct ha *ha, struct peer *leader)
{
	struct candidate self = election_self(ha);
	bool outranked = candidate_outranks(&leader->as, &self);

	if (leader->as.info.state != SM_MASTER) {
		election_set_role(ha, SM_STANDBY, "%s should become master: it has %s",
				  leader->name, candidate_advantage(&leader->as, &self));
	} else if (outranked && !stray_fault(ha, leader)) {
		election_set_role(ha, SM_STANDBY, "%s is master: it has %s", leader->name,
				  candidate_advantage(&leader->as, &self));
	} else {
		election_set_role(ha, SM_STANDBY, "%s was master first, and has yet to hand over",
				  leader->name);
		if (!ha->yielded && !ha->subnet->reading_groups)
			traps_nudge(ha, leader);
	}
}

/* The daemon looks at these two flags whenever the subnet changes. */
static void announce(struct ha *ha, atomic_bool *flag)
{
	if (!atomic_exchange(flag, true) && ha->subnet->changed)
		ha->subnet->changed(ha->subnet->listener);
}

static void take_vacant_fabric(struct ha *ha)
{
	struct candidate self = election_self(ha);
	struct peer *runner_up = election_best_other(ha, SM_DISCOVERING);

	if (ha->reclaiming)
		election_set_role(ha, SM_MASTER, "it takes the fabric back from a stray master");
	else if (runner_up)
		election_set_role(ha, SM_MASTER, "no master was found, and against %s it has %s",
				  runner_up->name, candidate_advantage(&self, &runner_up->as));
	else
		election_set_role(ha, SM_MASTER, "no master or better manager was found");
}

/* True if it keeps out of the election, having said why. */
static bool abstains(struct ha *ha)
{
	const char *distrust = ha->leader ? ha_distrust(ha, &ha->leader->as.info) : NULL;
	const char *objection = ha->subnet->force ? "" : ha->survey->objection;
	bool refuses = false;

	if (ha->subnet->observe) {
		election_set_role(ha, SM_NOT_ACTIVE, "it only observes");
	} else if (ha->disabled) {
		election_set_role(ha, SM_NOT_ACTIVE, "the master has disabled it");
	} else if (*ha->survey->plane.text) {
		refuses = true;
		election_set_role(
			ha, SM_NOT_ACTIVE,
			"it is planarized (XDR), as at %.80s, and maism cannot route planes. "
			"Leave it to the vendor's manager, and watch it with --observe",
			ha->survey->plane.text);
	} else if (distrust) {
		refuses = true;
		election_set_role(ha, SM_NOT_ACTIVE,
				  "the master on %s %s. Stop it, correct its SM_Key or "
				  "manager.allowed, or use --force",
				  ha->leader->name, distrust);
	} else if (*objection) {
		refuses = true;
		election_set_role(ha, SM_NOT_ACTIVE,
				  "%s. Declare the partitions in a policy (`maism import` makes "
				  "one), or use --force",
				  objection);
	}
	if (refuses)
		journal_open_problem(ha->subnet->journal, SEVERITY_ERROR, "fabric_refused", "",
				     "this manager will not become master: %s", ha->reason);
	else
		journal_close_problem(ha->subnet->journal, "fabric_refused", "");
	return refuses || ha->subnet->observe || ha->disabled;
}

/* A discovery can miss a master, so whoever our own port points to is asked as well. */
static bool has_asked_sm_lid(struct ha *ha)
{
	if (!ha->survey->sm_lid || ha->survey->sm_lid == ha->survey->own_lid)
		return true;
	if (!ha->snapshot)
		return false; /* it follows the first survey */
	port_id port = snapshot_port_by_lid(ha->snapshot, ha->survey->sm_lid);

	if (port != NO_PORT && !roster_find(ha, ha->snapshot->fabric->ports[port].guid))
		roster_take_newcomer(ha, port);
	return true;
}

static void stand(struct ha *ha)
{
	struct peer *leader = best_master(ha) ?: ha->subnet->observe ? NULL : better_candidate(ha);

	if (ha->leader && !leader) {
		if (!stray_is_overridden(ha, ha->leader))
			journal_event(ha->subnet->journal, SEVERITY_WARNING, "master_missing",
				      "%s no longer answers as master; looking for it",
				      ha->leader->name);
		g_snprintf(ha->reason, sizeof(ha->reason), "it is looking for the master");
		election_doubt(ha);
	}
	ha->leader = leader;
	/* An observer's sweep keeps looking unasked. */
	if (!ha->subnet->observe)
		discover_after(ha, MAX(STANDBY_DISCOVERY_INTERVALS * ha->policy->sweep.interval,
				       IDLE_PER_DISCOVERY * ha->discovery_duration));
	if (!leader && !(has_fresh_survey(ha) && has_asked_sm_lid(ha)))
		return;
	if (!leader && awaited_peer(ha)) {
		/* Its port may have dropped IsSM just after the discovery passed. */
		discover_after(ha, SECONDS(1) + ha->discovery_duration);
		return;
	}
	if (!abstains(ha)) {
		if (leader)
			follow(ha, leader);
		else
			take_vacant_fabric(ha);
	}
	announce(ha, &ha->knows_role);
}

static const char *advise_on_link(const struct survey *survey)
{
	if (survey->lacks_pkey)
		return "this port lacks the management key 0xffff, and cannot reach the fabric. "
		       "List it in the master's manager.allowed, and see that its switch port is "
		       "MgmtAllowed";
	return "this port's link is down; check its cable and the far end";
}

static bool is_cut_off(struct ha *ha)
{
	struct journal *journal = ha->subnet->journal;
	bool link_down = ha->adapter_present && ha->survey && !ha->survey->link_up;
	/* A survey from before the adapter came back says nothing about its link. */
	bool is_stale = link_down && ha->survey->started < ha->reattached_at;

	if (is_stale)
		request_discovery(ha);
	if (link_down && !is_stale)
		journal_open_problem(journal, SEVERITY_ERROR, "own_link_down", "", "%s",
				     advise_on_link(ha->survey));
	else
		journal_close_problem(journal, "own_link_down", "");
	if (ha->adapter_present && !link_down)
		return false;
	handover_abandon(ha, "this port has lost the fabric");
	if (ha->retiring)
		election_set_role(ha, SM_NOT_ACTIVE, "it is stopping");
	else if (!is_stale)
		election_set_role(ha, SM_DISCOVERING,
				  link_down ? "it cannot reach the fabric" :
					      "its adapter has gone");
	ha->leader = NULL;
	announce(ha, &ha->knows_role);
	return true;
}

void election_step(struct ha *ha)
{
	bool cut_off = is_cut_off(ha);

	handover_step(ha);
	if (ha->handover.phase == HANDOVER_OFFERED)
		return;
	if (ha->subnet->role == SM_MASTER) {
		reign(ha);
	} else if (ha->retiring) {
		election_set_role(ha, SM_NOT_ACTIVE, "it is stopping");
		announce(ha, &ha->retired);
	} else if (ha->survey && !cut_off) {
		stand(ha);
	}
}

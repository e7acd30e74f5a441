/* Tells HA of the other managers, and holds writes back until it has judged each new one. */
#include "ib/attr_ib.h"
#include "sm/sweep/private.h"

/* Any host can claim IsSM, and HA has to ask each one. */
enum { RIVALS_MAX = 256 };

static void find_objection(struct sweep *sweep, struct survey *survey)
{
	port_id example;
	uint16_t key;
	g_autoptr(GBytes) custody =
		sweep->model->term ? NULL : ledger_get(sweep->model->ledger, LEDGER_CUSTODY, "", 1);

	/* A fabric that has had only tenants may hold a key that a crash kept from the disk. */
	if (settings_given(sweep->planner)->partitions.count ||
	    (custody && g_bytes_get_size(custody)))
		return;
	planner_update_grants(sweep->planner);
	unsigned losers = partitions_count_losers(sweep->program, &example, &key);

	if (losers && !tenants_have_used(sweep->model->tenants, key))
		snprintf(survey->objection, sizeof(survey->objection),
			 "%u active port%s in partitions that no policy gives, such as 0x%04x on "
			 "%.80s",
			 losers, losers == 1 ? " is" : "s are", key,
			 port_name(sweep->model->fabric, example).text);
	else if (custody)
		g_strlcpy(survey->objection, "it had partitions, and the policy declares none",
			  sizeof(survey->objection));
}

/* It is ours, or a further plane of an adapter. */
static bool is_counted(const struct model *model, port_id port)
{
	const struct fabric *fabric = model->fabric;

	for (port_id other = node_of(fabric, port)->first_port + 1; other < port; other++)
		if (fabric->ports[other].guid == fabric->ports[port].guid &&
		    fabric->ports[other].peer != NO_PORT)
			return true;
	return fabric->ports[port].guid == fabric->ports[model->self].guid;
}

/* A port whose link is down may lack it too, and gets it as the link comes up. */
static bool lacks_pkey(const struct sweep *sweep)
{
	const struct model *model = sweep->model;
	uint16_t pkey = sweep->writer.dialect->smp_pkey, index;

	return pkey && !own_link_is_up(model) && model->self != NO_PORT &&
	       model->fabric->ports[model->self].state > PORT_DOWN &&
	       mai_pkey_index(sweep->traps.channel, pkey, &index) == VSTATUS_NOT_FOUND;
}

static struct survey *make_survey(const struct sweep *sweep)
{
	struct model *model = sweep->model;
	const struct fabric *fabric = model->fabric;
	struct survey *survey = g_malloc0(sizeof(*survey) + RIVALS_MAX * sizeof(struct rival));

	shared_init(survey, g_free);
	survey->link_up = own_link_is_up(model);
	survey->lacks_pkey = lacks_pkey(sweep);
	if (!survey->link_up)
		return survey;
	survey->own_lid = field_get(port_info_of(model, model->self), model->layout->port.lid);
	survey->sm_lid = own_sm_lid(model);

	port_id plane = discovery_find_plane(model);

	if (plane != NO_PORT)
		survey->plane = port_name(fabric, plane);
	for (port_id port = 0; port < fabric->port_count && survey->rival_count < RIVALS_MAX;
	     port++) {
		struct rival *rival = &survey->rivals[survey->rival_count];

		if (!(fabric->ports[port].capabilities & IB_CAP_IS_SM) || is_counted(model, port) ||
		    !port_is_addressable(fabric, port) ||
		    !directed_route_to(model, port, &rival->path))
			continue;
		rival->port_guid = fabric->ports[port].guid;
		rival->m_key = model->ports[port].m_key;
		rival->lid = fabric->ports[port].lid;
		g_strlcpy(rival->name.text, node_name(fabric, fabric->ports[port].node).text,
			  sizeof(rival->name.text));
		survey->rival_count++;
	}
	return survey;
}

/*
 * A master waits only for one that may rule a fabric just cabled to ours. Any other is judged while
 * writes go on, or a host could stop every repair by toggling IsSM.
 */
static bool may_be_master(const struct sweep *sweep, const struct rival *rival)
{
	struct model *model = sweep->model;
	port_id port = fabric_find_port(model->fabric, rival->port_guid);

	return !sweep->intent.plan ||
	       (discovery_just_found(sweep->discovery, port) &&
		field_get(port_info_of(model, port), model->layout->port.lid) &&
		(model->fabric->ports[port].state == PORT_ACTIVE ||
		 !model->fabric->ports[port].number));
}

static bool has_newcomer(const struct sweep *sweep, const struct survey *survey,
			 const struct survey *old)
{
	for (unsigned i = 0; i < survey->rival_count; i++) {
		unsigned known = 0;

		while (known < old->rival_count &&
		       old->rivals[known].port_guid != survey->rivals[i].port_guid)
			known++;
		if (known == old->rival_count && may_be_master(sweep, &survey->rivals[i]))
			return true;
	}
	return false;
}

static bool says_the_same(const struct survey *a, const struct survey *b)
{
	return a->link_up == b->link_up && a->lacks_pkey == b->lacks_pkey &&
	       a->own_lid == b->own_lid && a->sm_lid == b->sm_lid &&
	       a->rival_count == b->rival_count &&
	       /* They were zeroed whole. NOLINTNEXTLINE(bugprone-suspicious-memory-comparison) */
	       memcmp(a->rivals, b->rivals, a->rival_count * sizeof(struct rival)) == 0;
}

void rivals_update(struct sweep *sweep)
{
	struct model *model = sweep->model;
	const struct survey *old = sweep->survey;
	bool asked = agenda_take(model, WORK_SURVEY);

	if (!model_take_stale(model, STALE_SURVEY) && old && !asked &&
	    old->link_up == own_link_is_up(model) && old->lacks_pkey == lacks_pkey(sweep))
		return;
	struct survey *survey = make_survey(sweep);
	bool meets_other = old && (has_newcomer(sweep, survey, old) ||
				   (*old->objection && !rivals_are_cleared(sweep)));
	bool needs_verdict = !old || asked || old->link_up != survey->link_up || meets_other ||
			     !*old->plane.text != !*survey->plane.text;

	if (!needs_verdict && says_the_same(survey, old)) {
		shared_release(survey);
		return;
	}
	/* With our link down nothing was known, so the round that finds it up again sees all
	 * afresh.
	 */
	if (!old || !old->link_up)
		sweep->pass.discovery_began = sweep->pass.discovery_started;
	survey->number = old ? old->number + 1 : 1;
	survey->started = sweep->pass.discovery_began;
	/* A master objects only to a live fabric that has just been cabled to its own. */
	if (survey->link_up && (!model->term || meets_other || sweep->pass.owes_objection))
		find_objection(sweep, survey);
	sweep->pass.owes_objection = false;
	if (needs_verdict)
		sweep->verdict_needed = survey->number;
	shared_release(old);
	sweep->survey = shared_hold(survey);
	subnet_publish(model->subnet, &model->subnet->survey, survey);
}

bool rivals_are_cleared(const struct sweep *sweep)
{
	return sweep->survey && sweep->model->subnet->survey_cleared >= sweep->verdict_needed;
}

/* opa-fm's QoS groups: the SL and the bandwidth that it gives each, as a class. */
#include "sm/policy/import/opa_fm.h"

enum { PLAIN_SHARE_MIN = 5 };

static unsigned read_sl(struct converter *c, const struct element *parent, const char *tag)
{
	return opa_number(c->draft, xml_find(parent, tag), SL_COUNT - 1, POLICY_UNSET);
}

/* A stated SL, or the lack of QoS, is shared with those before that have it too. */
static struct qos_group *group_for(struct converter *c, const struct element *element,
				   struct place place)
{
	unsigned sl = read_sl(c, element, "BaseSL");

	for (struct qos_group *group = c->qos_groups; group < c->qos_end; group++)
		if (group->element == element || (sl != POLICY_UNSET && group->sl == sl))
			return group;
	if (c->qos_end == c->qos_groups + QOS_GROUPS_MAX) {
		faults_error(c->draft->faults, place, "there are more than %d kinds of QoS",
			     QOS_GROUPS_MAX);
		return c->qos_groups;
	}
	*c->qos_end = (struct qos_group){
		.element = element,
		.sl = sl,
		.multicast_sl = read_sl(c, element, "MulticastSL"),
		.priority = opa_flag(c->draft, element, "HighPriority", false),
		.lifetime_factor =
			opa_number(c->draft, xml_find(element, "PktLifeTimeMult"), UINT32_MAX, 1),
	};
	return c->qos_end++;
}

static void join_group(struct converter *c, struct virtual_fabric *fabric)
{
	const struct element *reference = xml_find(fabric->element, "QOSGroup"), *settings = NULL;

	if (reference)
		settings = opa_look_up(c, QOS_GROUPS, reference);
	else if (opa_flag(c->draft, fabric->element, "QOS", false))
		settings = fabric->element;

	struct qos_group *group = fabric->qos = group_for(c, settings, fabric->element->place);
	unsigned share = opa_percent(c->draft, xml_find(settings, "Bandwidth"));

	if (group->multicast_sl == POLICY_UNSET)
		group->multicast_sl = read_sl(c, settings, "MulticastSL");
	group->carries_multicast |= fabric->mgids.unmatched || fabric->mgids.sets->len;
	if (fabric->standby)
		return;
	/* Settings of a virtual fabric's own add up, and those of a <QOSGroup> count once. */
	if (!group->priority && (!group->active || settings == fabric->element)) {
		group->share += share;
		group->open_shares += !share;
	}
	group->active = true;
}

static unsigned take_sl(struct converter *c, unsigned *taken)
{
	unsigned sl = g_bit_nth_lsf(~*taken, -1);

	if (sl < SL_COUNT)
		*taken |= 1 << sl;
	else
		faults_error(c->draft->faults, c->scopes[SCOPE_INSTANCE]->place,
			     "QoS needs more than the %d SLs; let some virtual fabrics share one",
			     SL_COUNT);
	return sl;
}

/* Stated SLs go first. The others take the lowest that is free, in use or not. */
void opa_assign_sls(struct converter *c)
{
	const struct element *router = opa_setting(c->scopes, "Sm/RoutingAlgorithm");
	bool apart = router && g_ascii_strcasecmp(router->text->str, "dor") == 0;
	unsigned taken = 0;

	for (unsigned scope = 0; scope < SCOPE_COUNT; scope++)
		XML_EACH(list, c->scopes[scope], "QOSGroups")
			XML_EACH(element, list, "QOSGroup")
				if (opa_flag(c->draft, element, "Enable", false))
					group_for(c, element, element->place);
	for (struct virtual_fabric *fabric = c->fabrics; fabric < c->fabrics_end; fabric++)
		join_group(c, fabric);
	for (struct qos_group *group = c->qos_groups; group < c->qos_end; group++) {
		taken |= group->sl < SL_COUNT ? 1 << group->sl : 0;
		taken |= group->multicast_sl < SL_COUNT ? 1 << group->multicast_sl : 0;
		group->stated_multicast_sl =
			group->multicast_sl < SL_COUNT ? group->multicast_sl : group->sl;
	}
	for (struct qos_group *group = c->qos_groups; group < c->qos_end; group++) {
		if (group->sl == POLICY_UNSET)
			group->sl = take_sl(c, &taken);
		if (group->multicast_sl == POLICY_UNSET)
			group->multicast_sl =
				apart && group->carries_multicast ? take_sl(c, &taken) : group->sl;
	}
}

/* What is not stated is split evenly, but the traffic without QoS is served first. */
static void split_bandwidth(struct converter *c)
{
	int rest = 100, parts = 0;

	for (struct qos_group *group = c->qos_groups; group < c->qos_end; group++) {
		rest -= (int)group->share;
		parts += (int)group->open_shares;
	}
	for (struct qos_group *group = c->qos_groups; group < c->qos_end; group++)
		if (parts > 0 && !group->element && group->open_shares) {
			group->share = MAX(rest / parts + rest % parts, PLAIN_SHARE_MIN);
			group->open_shares = 0;
			rest -= (int)group->share;
			parts--;
		}
	if (rest < parts) {
		faults_error(c->draft->faults, c->scopes[SCOPE_INSTANCE]->place,
			     "the bandwidths leave too little for the rest; lower them by %d%%",
			     parts - rest);
		return;
	}
	for (struct qos_group *group = c->qos_groups; group < c->qos_end; group++)
		for (; parts > 0 && group->open_shares; group->open_shares--) {
			group->share += rest / parts;
			rest -= rest / parts--;
		}
}

/* There is always a default class, and it has no priority. */
static struct qos_group *choose_default(struct converter *c)
{
	struct qos_group *chosen = NULL;

	for (struct qos_group *group = c->qos_groups; group < c->qos_end; group++)
		if (group->active && !group->priority && (!chosen || !group->element))
			chosen = group;
	return chosen;
}

static void list_losses(struct converter *c, const struct qos_group *group)
{
	static const struct leftover leftovers[] = {
		{ "PreemptRank", NULL, "preemption stays as the devices hold it", false },
		{ "FlowControlDisable", NULL, "every data VL has flow control", false },
		{ "HoqLife HoqLife_Int", "", "every class has the subnet's lifetimes", false },
		{ "*", "*", NULL, false },
	};
	const struct element *element = group->element ?: c->scopes[SCOPE_INSTANCE];

	for (const struct element *child = element->first_child; child; child = child->next)
		draft_leftover(c->draft, leftovers, child->name, child->text->str, child->place);
	if (group->multicast_sl != group->sl)
		draft_lose(c->draft, element->place, false,
			   "its multicast keeps SL %u, but shares the VL of the default class: add "
			   "a class with that SL to keep it apart",
			   group->multicast_sl);
}

static void add_class(struct converter *c, json_t *classes, struct qos_group *group, bool alone)
{
	const struct section *section = draft_section("qos.classes");
	json_t *class = draft_object(classes, group->class_name);

	if (group->sl || !alone)
		draft_number(class, section, "sl", group->sl);
	if (group->priority)
		json_object_set(class, "priority", json_true());
	else if (!alone)
		draft_number(class, section, "share", group->share);
	list_losses(c, group);
}

void opa_add_classes(struct converter *c)
{
	json_auto_t *classes = json_pack("{s{}}", "default");
	struct qos_group *fallback = choose_default(c);

	split_bandwidth(c);
	for (struct qos_group *group = c->qos_groups; group < c->qos_end; group++)
		if (group->active && group != fallback) {
			group->class_name =
				draft_name(classes, xml_text(group->element, "Name"), "class");
			add_class(c, classes, group, false);
		}
	if (fallback) {
		fallback->class_name = g_strdup("default");
		add_class(c, classes, fallback, json_object_size(classes) == 1);
	}
	if (!json_object_size(json_object_get(classes, "default")))
		json_object_del(classes, "default");
	if (json_object_size(classes))
		draft_put(c->draft->policy, "qos.classes", json_incref(classes));
}

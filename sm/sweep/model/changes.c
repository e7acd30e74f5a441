/* The whole of the sweep's dependency graph: what each change makes stale. */
#include "sm/sweep/model/model.h"

static const unsigned makes_stale[] = {
	[CHANGE_END_PORT_FOUND] = STALE_COPY | STALE_SURVEY | STALE_LIDS | STALE_GRANTS,
	[CHANGE_END_PORT] = STALE_GRANTS | STALE_LID_ROOM,
	[CHANGE_NODE_GONE] = STALE_DIRECTED_ROUTES | STALE_COPY | STALE_SURVEY | STALE_GRANTS |
			     STALE_PLAN | STALE_WAVES | STALE_LID_ROOM | STALE_ABSENCES,
	[CHANGE_NODE_ANSWERS] = STALE_DIRECTED_ROUTES | STALE_WAVES | STALE_PORTS,
	[CHANGE_REACH] = STALE_DIRECTED_ROUTES,
	[CHANGE_CABLE_FOUND] = STALE_COPY | STALE_PLAN,
	[CHANGE_CABLE_LOST] = STALE_COPY | STALE_SURVEY | STALE_PLAN,
	[CHANGE_TRUNK_FOUND] = STALE_BRANCHES | STALE_ABSENCES,
	[CHANGE_TRUNK_LOST] = STALE_TRUNK_ROUTES | STALE_ABSENCES,
	[CHANGE_TRUNK_USE] = STALE_DIRECTED_ROUTES | STALE_COPY,
	[CHANGE_DETAIL] = STALE_COPY | STALE_ABSENCES,
	[CHANGE_CAPABILITIES] = STALE_SURVEY,
	[CHANGE_RATE] = STALE_PLAN,
	[CHANGE_NAME] = STALE_COPY | STALE_GRANTS,
	[CHANGE_LID] = STALE_COPY | STALE_PLAN,
	[CHANGE_ADDRESSING] = STALE_LID_RECORDS,
	[CHANGE_PORT_SETTINGS] = STALE_PORTS,
	[CHANGE_TABLES] = STALE_WAVES,
	[CHANGE_PUBLISHED] = STALE_SNAPSHOT,
	[CHANGE_GRANTS] = STALE_SNAPSHOT | STALE_REVIEW,
	[CHANGE_PLAN] = STALE_WAVES,
	[CHANGE_HOLDS] = STALE_PLAN,
	[CHANGE_POLICY] = STALE_SETTINGS | STALE_LIDS | STALE_GRANTS | STALE_WAVES,
	[CHANGE_ROUTER] = STALE_PLAN,
	/* The last term may have ended in the middle of a prune. */
	[CHANGE_TERM] = STALE_COPY | STALE_SETTINGS | STALE_LIDS | STALE_GRANTS | STALE_PLAN |
			STALE_BRANCHES | STALE_ABSENCES,
};

void model_changed(struct model *model, enum change change)
{
	model->stale |= makes_stale[change];
}

bool model_is_stale(const struct model *model, unsigned products)
{
	return model->stale & products;
}

bool model_take_stale(struct model *model, unsigned products)
{
	bool was_stale = model_is_stale(model, products);

	model->stale &= ~products;
	return was_stale;
}

/* Changes of keys that concern a few endpoints, and need no pass. */
#include "sm/sweep/model/model.h"

uint64_t model_regrant_endpoint(struct model *model, port_id endpoint)
{
	if (!model->routed)
		return model_regrant_all(model);
	if (endpoint != NO_PORT)
		g_array_append_val(model->regrants.endpoints, endpoint);
	return ++model->regrants.asked;
}

uint64_t model_regrant(struct model *model, uint64_t guid)
{
	return model_regrant_endpoint(model, model_find_endpoint(model, guid));
}

uint64_t model_regrant_all(struct model *model)
{
	model_changed(model, CHANGE_MEMBERS);
	return ++model->regrants.asked;
}

port_id model_find_endpoint(const struct model *model, uint64_t guid)
{
	port_id port = fabric_find_port(model->fabric, guid);
	const struct vport *vport = vports_find_guid(&model->vports, guid);

	if (port != NO_PORT)
		return port_is_addressable(model->fabric, port) ? port : NO_PORT;
	return vport ? vport->id : NO_PORT;
}

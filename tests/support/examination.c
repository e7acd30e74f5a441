#include "tests/support/examination.h"

#include <infiniband/umad_sm.h>

#include "hw/sim/backend.h"
#include "hw/sim/twin.h"
#include "ib/attr_ib.h"
#include "ib/topology/topology.h"
#include "sm/core/json.h"
#include "tests/support/policies.h"

json_t *examine(struct testbed *bed, const struct examination *how)
{
	struct examination chosen = how ? *how : (struct examination){ 0 };
	struct hw_backend *backend = sim_backend_new(bed->sim, chosen.host);
	struct policy *policy =
		chosen.keys ? policy_with_keys("version: 1", chosen.keys) : policy_default();
	struct hw_ops ops = *backend->ops;
	struct error err;
	uint64_t next;

	backend->ops = &ops;
	if (chosen.change_ops)
		chosen.change_ops(&ops);
	if (chosen.tamperer)
		tamperer_install(chosen.tamperer, backend);

	struct doctor *doctor = doctor_new(&(MaiPortSpec_t){ .backend = backend }, policy);

	while (doctor_step(doctor, &next))
		if (next)
			testbed_step(bed, next);
	if (chosen.disguise)
		twin_disguise(doctor_twin(doctor));
	if (chosen.out && twin_save(doctor_twin(doctor), chosen.out, &err))
		g_error("%s", err.text);

	json_t *report = doctor_report(doctor);

	doctor_free(doctor);
	sim_backend_free(backend);
	shared_release(policy);
	return report;
}

json_t *belief_in(const json_t *report, const char *name)
{
	json_t *belief;
	size_t index;

	json_array_foreach(json_object_get(report, "beliefs"), index, belief)
		if (!strcmp(json_text_at(belief, "name"), name))
			return belief;
	g_error("no belief is called %s", name);
}

const char *verdict_on(const json_t *report, const char *name)
{
	return json_text_at(belief_in(report, name), "verdict");
}

struct twin *twin_of(struct testbed *bed, bool disguise)
{
	g_autofree char *path = g_build_filename(bed->directory, "twin", NULL);
	struct twin *twin;
	struct error err;

	json_decref(examine(bed, &(struct examination){ .disguise = disguise, .out = path }));
	if (twin_load(path, &twin, &err))
		g_error("%s", err.text);
	return twin;
}

struct testbed *testbed_on_twin(const struct twin *twin, const struct sim_options *options)
{
	struct testbed *bed = testbed_on(shared_hold(twin->fabric), NULL);
	unsigned lacking;

	sim_free(bed->sim);
	bed->sim = sim_new_twin(twin, options ?: &(struct sim_options){ 0 }, &lacking);
	g_assert_cmpuint(lacking, ==, 0);
	return bed;
}

/* The plane is under the second index, so that a reader must go on to it. */
static void add_hierarchy(struct twin *twin, port_id id, unsigned plane)
{
	const struct fabric *fabric = twin->fabric;
	port_id end = end_port_of(fabric, id);
	uint8_t *port_info = (uint8_t *)twin_data(twin, end, UMAD_SM_ATTR_PORT_INFO);
	uint8_t info[IB_SMP_DATA_SIZE] = { 0 };

	field_put(port_info, IB_PORT_CAPABILITIES,
		  fabric->ports[end].capabilities | IB_CAP_HIERARCHY);
	field_put(info, HIERARCHY_TEMPLATE,
		  end == id ? HIERARCHY_XDR_ADAPTER : HIERARCHY_XDR_SWITCH);
	field_put(info, HIERARCHY_TOP_INDEX, 1);
	for (unsigned index = 0; index < 2; index++) {
		twin_add(twin,
			 (struct answer){ id, hierarchy_modifier(index, fabric->ports[id].number),
					  UMAD_SM_ATTR_HIERARCHY_INFO, 0, info });
		field_put(info, HIERARCHY_LEVEL_COUNT, plane ? 2 : 0);
		field_put(info, HIERARCHY_LEVEL,
			  HIERARCHY_PLANE << HIERARCHY_SELECTOR_SHIFT | plane);
		field_put(info, field_at(HIERARCHY_LEVEL, 1),
			  HIERARCHY_PLANE_COUNT << HIERARCHY_SELECTOR_SHIFT | 2);
	}
}

struct twin *planarized_twin(unsigned signs)
{
	static const char text[] =
		"Hca 2 \"a\"\n[1] \"plane1\"[1] # 1xXDR\n[2] \"plane2\"[1] # 1xXDR\n\n"
		"Hca 2 \"b\"\n[1] \"plane1\"[2] # 1xXDR\n[2] \"plane2\"[2] # 1xXDR\n\n"
		"Hca 1 \"c\"\n[1] \"plain\"[1]\n\n"
		"Switch 2 \"plain\"\n[1] \"c\"[1]\n[2] \"plane1\"[4]\n\n"
		"Switch 4 \"plane1\"\n[1] \"a\"[1] # 1xXDR\n[2] \"b\"[1] # 1xXDR\n"
		"[3] \"plane2\"[3] # 1xXDR\n[4] \"plain\"[2]\n\n"
		"Switch 4 \"plane2\"\n[1] \"a\"[2] # 1xXDR\n[2] \"b\"[2] # 1xXDR\n"
		"[3] \"plane1\"[3] # 1xXDR\n";
	struct fabric *made;
	struct error err;

	if (topology_parse("planes", text, DIALECT_INFINIBAND, &made, &err))
		g_error("%s", err.text);

	struct testbed *bed = testbed_on(made, NULL);
	struct twin *twin = twin_of(bed, false);
	const struct fabric *fabric = twin->fabric;

	testbed_free(bed);
	for (port_id id = 0; id < fabric->port_count; id++) {
		const struct port *port = &fabric->ports[id];
		const struct node *node = node_of(fabric, id);
		bool is_host = !node_is_switch(node);

		if (port->peer == NO_PORT ||
		    port_of(fabric, port->node, 1)->rate.speed != SPEED_XDR)
			continue;
		if (signs & SIGN_HIERARCHY)
			add_hierarchy(twin, id,
				      is_host	       ? port->number :
				      port->number < 3 ? fabric->ports[port->peer].number :
							 0);
		if (signs & SIGN_SHARED_GUIDS && is_host)
			field_put((uint8_t *)twin_data(twin, id, UMAD_SM_ATTR_NODE_INFO),
				  IB_NODE_PORT_GUID, node->guid);
	}
	twin_settle(twin);
	return twin;
}

#include <errno.h>

#include "sm/core/json.h"
#include "sm/doctor/private.h"

struct doctor {
	struct evidence evidence;
	bool holds_port;
	MaiPortInfo_t port;
	IBhandle_t channel;
	struct twin *twin;
	struct census *census; /* NULL if the port could not be opened */
};

struct doctor *doctor_new(const MaiPortSpec_t *port, const struct policy *policy)
{
	struct doctor *doctor = g_new0(struct doctor, 1);

	doctor->holds_port = host_check(*port, policy, &doctor->evidence, &doctor->port);
	if (!doctor->holds_port)
		return doctor;
	Status_t status =
		mai_open(MAI_SMI_QP, doctor->port.dev, doctor->port.port, &doctor->channel);

	if (status) {
		weigh(&doctor->evidence, BELIEF_PORT, false, NO_PORT, "cannot open it: %s",
		      mai_status_text(status));
		return doctor;
	}
	doctor->twin = twin_new(doctor->port.dialect);
	doctor->census = census_new(doctor->channel, policy, doctor->twin, &doctor->evidence);
	return doctor;
}

void doctor_free(struct doctor *doctor)
{
	census_free(doctor->census);
	twin_free(doctor->twin);
	if (doctor->holds_port)
		mai_detach(doctor->port.dev, doctor->port.port);
	g_free(doctor);
}

bool doctor_step(struct doctor *doctor, uint64_t *next)
{
	return doctor->census && census_step(doctor->census, next);
}

void doctor_wait(struct doctor *doctor, uint64_t next)
{
	uint64_t now = mai_now(doctor->channel);

	if (next > now)
		mai_wait(&doctor->channel, 1, next - now, NULL);
}

struct twin *doctor_twin(const struct doctor *doctor)
{
	return doctor->twin && doctor->twin->fabric->node_count ? doctor->twin : NULL;
}

int doctor_check_whole(const struct doctor *doctor, struct error *err)
{
	MaiPortInfo_t now;

	if (!doctor_twin(doctor))
		return error_set(err, -ENODEV, "no device could be read");
	if (mai_port_info(doctor->channel, &now) || !now.present)
		return error_set(err, -ENODEV,
				 "the adapter went away while the fabric was read. Try again");
	if (census_overflowed(doctor->census))
		return error_set(
			err, -EFBIG,
			"the fabric has more than %u nodes, %u ports or %u blocks, so only "
			"a part was read. Look for a device that invents neighbours",
			TWIN_NODES_MAX, TWIN_PORTS_MAX, TWIN_ANSWERS_MAX);
	return 0;
}

json_t *doctor_report(const struct doctor *doctor)
{
	g_autofree struct evidence *evidence = g_memdup2(&doctor->evidence, sizeof(*evidence));
	const struct twin *twin = doctor->twin;
	struct fabric_size size = { 0 };
	bool ok = !doctor_check_whole(doctor, NULL);

	if (twin) {
		size = fabric_size(twin->fabric);
		standard_judge(twin, evidence);
		vendor_judge(twin, evidence);
		vports_judge(twin, evidence);
	}
	json_t *beliefs = beliefs_report(evidence, twin ? twin->fabric : NULL, &ok);
	const char *dialect = doctor->port.dialect == DIALECT_OMNIPATH ? "omnipath" : "infiniband";

	return json_pack("{sb ss? si si si si si so}", "ok", ok, "dialect", twin ? dialect : NULL,
			 "switches", size.switches, "host_ports", size.host_ports,
			 "aggregation_nodes", size.aggregation_nodes, "cables", size.cables, "gets",
			 twin ? twin->answers->len : 0, "beliefs", beliefs);
}

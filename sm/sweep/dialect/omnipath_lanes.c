/*
 * Lanes, by the switches' SC-SC maps.
 *
 * A class travels on its own SC, below 8. For lane 1 a switch gives the packet SC 16 + VL, which
 * the fixed SC-VL maps put on that VL. Lane 1 starts at VL 1, 2 or 4, so the next switch can tell
 * the class from that SC alone, and gives it back wherever the packet leaves lane 1.
 */
#include "sm/sweep/dialect/private.h"

unsigned opa_class_of(unsigned sc)
{
	if (sc <= OPA_RAISED_CHANNELS || sc >= OPA_RAISED_CHANNELS + OPA_DATA_CHANNELS)
		return sc;
	unsigned vl = sc - OPA_RAISED_CHANNELS;

	return vl - lane_width(2 * vl);
}

static void want(const struct writer *writer, port_id out, unsigned lane, uint8_t *map)
{
	unsigned raise =
		writer->model->ports[out].is_split ? lane_width(link_vls(writer->model, out)) : 0;

	for (unsigned sc = 0; sc < OPA_MAP_SIZE; sc++)
		map[sc] = raise ? opa_class_of(sc) % raise + lane * (OPA_RAISED_CHANNELS + raise) :
				  opa_class_of(sc);
	map[OPA_MANAGEMENT_LANE] = OPA_MANAGEMENT_LANE;
}

static bool keeps_to(const uint8_t *map, unsigned raise, unsigned lane)
{
	for (unsigned sc = 0; sc < OPA_MAP_SIZE; sc++)
		if (sc != OPA_MANAGEMENT_LANE &&
		    map[sc] - lane * (OPA_RAISED_CHANNELS + raise) >= raise)
			return false;
	return true;
}

static const uint16_t fixed_maps[] = { OPA_ATTR_SC_TO_VLT, OPA_ATTR_SC_TO_VLNT };

static void read_fixed_maps(struct writer *writer, port_id port)
{
	for (size_t i = 0; i < G_N_ELEMENTS(fixed_maps); i++)
		table_read(writer->exchange,
			   table_at(writer->model, port, fixed_maps[i], 0, OPA_MAP_SIZE));
}

static bool serves_lanes(const uint8_t *sc_to_vl, unsigned raise)
{
	for (unsigned vl = 0; sc_to_vl && vl < raise; vl++)
		if (sc_to_vl[vl] != vl || sc_to_vl[OPA_RAISED_CHANNELS + raise + vl] != raise + vl)
			return false;
	return sc_to_vl;
}

/* A link that another manager brought up may have other SC-VL maps, until it is next reset. */
static bool allows(const struct model *model, port_id port)
{
	for (size_t i = 0; port_is_live(model->fabric, port) && i < G_N_ELEMENTS(fixed_maps); i++)
		if (!serves_lanes(cache_get(model, port, fixed_maps[i], 0),
				  lane_width(link_vls(model, port))))
			return false;
	return opa_can_buffer(model, port, 2 * MAX(model->policy->qos.classes.count, 1));
}

const struct lane_dialect omnipath_lanes = {
	.attribute = OPA_ATTR_SC_TO_SC,
	.size = OPA_MAP_SIZE,
	.first_port = 1,
	.marks_packets = true,
	.query = opa_vl_query,
	.allows = allows,
	.read = read_fixed_maps,
	.want = want,
	.keeps_to = keeps_to,
};

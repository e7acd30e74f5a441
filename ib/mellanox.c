#include "ib/mellanox.h"

#include <glib.h>

#include "ib/attr_vport.h"

enum { BULL = 0x00119f };

struct family {
	uint16_t first, last;
	bool has_general_info;
};

static const struct family families[] = {
	{ 0x1003, 0x1010, false }, /* ConnectX-3 */
	{ 0x1011, 0x10ff, true }, /* Connect-IB, and ConnectX-4 on */
	{ 0xa2d2, 0xa2ff, true }, /* BlueField */
	{ 0xc738, 0xc73b, false }, /* SwitchX */
	{ 0xc839, 0xc839, false }, { 0xcb20, 0xcb20, true }, /* Switch-IB */
	{ 0xcf08, 0xcf09, true }, /* Switch-IB 2, and its aggregation node */
	{ 0xd2f0, 0xd2ff, true }, /* Quantum */
};

/* Bull builds those chips into boards with IDs of its own. */
static const struct family bull_families[] = {
	{ 0x1b02, 0x1b02, false }, { 0x1b33, 0x1b33, false }, { 0x1b40, 0x1b41, false },
	{ 0x1b50, 0x1b50, false }, { 0x1b60, 0x1b61, false }, { 0x1b73, 0x1b73, false },
	{ 0x1b83, 0x1b83, false }, { 0x1b93, 0x1b94, false }, { 0x1ba0, 0x1ba0, false },
	{ 0x1bb4, 0x1bb5, false }, { 0x1bc4, 0x1bc6, false }, { 0x1bd0, 0x1bd5, false },
	{ 0x1bf0, 0x1bf0, false },
};

static const struct family *family_of(const struct node *node)
{
	bool bull = node->vendor_id == BULL;
	const struct family *family = bull ? bull_families : families;
	const struct family *end =
		family + (bull ? G_N_ELEMENTS(bull_families) : G_N_ELEMENTS(families));

	for (; (bull || node->vendor_id == VENDOR_MELLANOX) && family < end; family++)
		if (node->device_id >= family->first && node->device_id <= family->last)
			return family;
	return NULL;
}

bool mellanox_has_port_info(const struct node *node)
{
	return family_of(node);
}

bool mellanox_has_general_info(const struct node *node)
{
	const struct family *family = family_of(node);

	return family && family->has_general_info;
}

static bool shows_qdr(const struct port *port)
{
	return port->number && port->physical_state == PHYSICAL_LINK_UP &&
	       (port->rate.speed == SPEED_QDR || port->rate.speed == SPEED_FDR10);
}

bool mellanox_may_be_fdr10(const struct fabric *fabric, port_id id)
{
	return shows_qdr(&fabric->ports[id]) && mellanox_has_port_info(node_of(fabric, id));
}

void mellanox_read_port_info(struct port *port, const uint8_t *info)
{
	if (shows_qdr(port))
		port->rate.speed =
			field_get(info, MELLANOX_PORT_FDR10_ACTIVE) ? SPEED_FDR10 : SPEED_QDR;
	if (port->rate_cap.speed == SPEED_QDR && field_get(info, MELLANOX_PORT_FDR10_SUPPORTED))
		port->rate_cap.speed = SPEED_FDR10;
}

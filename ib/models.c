#include "ib/models.h"

#include <glib.h>

enum { MELLANOX = 0x0002c9, INTEL = 0x001175 };

static const struct {
	uint32_t id;
	const char *name;
} vendors[] = {
	{ MELLANOX, "NVIDIA" },	  { INTEL, "Intel or Cornelis" }, { 0x00066a, "QLogic" },
	{ 0x0008f1, "Voltaire" }, { 0x00119f, "Bull" },
};

static const struct {
	uint32_t vendor;
	uint16_t id;
	const char *name;
} models[] = {
	{ MELLANOX, 0x1003, "ConnectX-3" },
	{ MELLANOX, 0x1007, "ConnectX-3 Pro" },
	{ MELLANOX, 0x1011, "Connect-IB" },
	{ MELLANOX, 0x1013, "ConnectX-4" },
	{ MELLANOX, 0x1017, "ConnectX-5" },
	{ MELLANOX, 0x1019, "ConnectX-5 Ex" },
	{ MELLANOX, 0x101b, "ConnectX-6" },
	{ MELLANOX, 0x1021, "ConnectX-7" },
	{ MELLANOX, 0x1023, "ConnectX-8" },
	{ MELLANOX, 0x1025, "ConnectX-9" },
	{ MELLANOX, 0x673c, "ConnectX-2" },
	{ MELLANOX, 0xa2d2, "BlueField" },
	{ MELLANOX, 0xa2d6, "BlueField-2" },
	{ MELLANOX, 0xa2dc, "BlueField-3" },
	{ MELLANOX, 0xbd36, "InfiniScale IV" },
	{ MELLANOX, 0xc738, "SwitchX" },
	{ MELLANOX, 0xcb20, "Switch-IB" },
	{ MELLANOX, 0xcf08, "Switch-IB 2" },
	{ MELLANOX, 0xcf09, "aggregation node" },
	{ MELLANOX, 0xd2f0, "Quantum" },
	{ MELLANOX, 0xd2f2, "Quantum-2" },
	{ MELLANOX, 0xd2f4, "Quantum-3" },
	{ INTEL, 0x24f0, "Omni-Path HFI 100" },
	{ INTEL, 0x24f1, "Omni-Path HFI 100, integrated" },
	{ INTEL, 0x2718, "Omni-Path switch 100" },
	{ INTEL, 0x7322, "True Scale adapter" },
};

struct name node_vendor_name(const struct node *node)
{
	struct name name;

	g_snprintf(name.text, sizeof(name.text), "0x%06x", node->vendor_id);
	for (size_t i = 0; i < G_N_ELEMENTS(vendors); i++)
		if (vendors[i].id == node->vendor_id)
			g_strlcpy(name.text, vendors[i].name, sizeof(name.text));
	return name;
}

struct name node_model_name(const struct node *node)
{
	const char *box = strchr(node->description, ':');
	struct name name;

	g_snprintf(name.text, sizeof(name.text), "0x%04x", node->device_id);
	for (size_t i = 0; i < G_N_ELEMENTS(models); i++)
		if (models[i].vendor == node->vendor_id && models[i].id == node->device_id)
			g_strlcpy(name.text, models[i].name, sizeof(name.text));
	if (node_is_switch(node) && box && g_str_has_prefix(node->description, "MF"))
		g_snprintf(strchr(name.text, 0), DESCRIPTION_SIZE + 2, " %.*s",
			   (int)strcspn(box + 1, "/"), box + 1);
	return name;
}

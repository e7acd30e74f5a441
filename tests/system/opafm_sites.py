"""Makes opafm.xml files at random, for the simulated fabric fattree2:4."""
import random

PA = "0x1100d03c34845555"
SERVICES = [0x5, 0x15, 0x10603DB, 0x1060CBC, 0x2000110, 0x777]
APPLICATIONS = {
    "Rest": [("Select", "UnmatchedServiceID"), ("Select", "unmatchedmgid")],
    "Services": [("Select", "UnmatchedServiceID")],
    "Mpi": [("ServiceIDRange", "0x1-0xf"), ("ServiceID", "15")],
    "Lustre": [("ServiceID", "0x00000000010603DB")],
    "Rds": [("ServiceIDMasked", "0x1060123*0xffffffffffff0000")],
    "Gaps": [("ServiceIDMasked", "0x2000010*0xfffffffffffffcf0")],
    "Storage": [("IncludeApplication", "Lustre"), ("ServiceID", "0x1060cbc")],
    "IPv4": [("MGIDMasked", "0xff00401b00000000:0*0xff00ffff0000ffff:0xffffffff00000000")],
    "IPv6": [("MGIDMasked", "0xff00601b00000000:0*0xff00ffff00000000:0")],
    "IPv4_0002": [("MGIDRange", "0xff12401b80020000:0-0xff12401b80020000:0xffffffff")],
    "Feed": [("MGID", "0xff15000000000000:0x1"), ("MGID", "ff15000000000000:12")],
    "Network": [("IncludeApplication", "IPv4"), ("IncludeApplication", "IPv6")],
}
DESCRIPTIONS = [
    "node0000{n}", "node0000{n} mlx5_0", "node0000{n}*", "*{n} mlx5_0", "*0000{n}", "node*{n}*_0",
    "node0000{n}? mlx5_0?", "node0000? mlx5_0", "node[00001-0000{n}] mlx5_0", "node000[01-0{n}]*",
    "node000[0-{n}]*", "node0000[0-{n}] mlx5_[0-1]", "node[00000-0000{n}]*", "node0000[{n}]*",
    "node0000[1,{n}]*", "node*[1-{n}] mlx5_0", "node0000{n}*:[1-2]", "*{n}*:[0-0]", "*{n}*:[2-4]",
    "leaf[1-{n}]", "spine?", "NODE0000{n}*", "node[01-99999]*", "node0000{n} (mlx5_0)",
]
RATES = ["12.5g", "25g", "37.5g", "50G", "75g", "100g", "100", "Unlimited"]
MTUS = [2048, 4096, 8192, 10240, "Unlimited"]


def tags(children):
    return "".join(f"<{name}>{tags(value) if isinstance(value, list) else value}</{name}>\n"
                   for name, value in children)


class Site:
    def __init__(self, seed, nodes):
        """`nodes` holds the node GUID and the port GUID of each node."""
        self.random = random.Random(seed)
        self.nodes = nodes

    def maybe(self, chance, name, values):
        return [(name, self.random.choice(values))] if self.random.random() < chance else []

    def some(self, name, values, fewest, most):
        count = self.random.randint(fewest, most)
        return [(name, value) for value in self.random.sample(list(values), count)]

    def hex(self, number):
        return self.random.choice(["0x{:04x}", "{:x}", "0X{:X}"]).format(number)

    def device_group(self, number):
        pick = self.random.choice
        choices = [
            *[("NodeDesc", pick(DESCRIPTIONS).format(n=self.random.randint(1, 7)))
              for _ in range(6)],
            *[("NodeGUID", self.hex(pick(self.nodes)[0])) for _ in range(2)],
            *[("PortGUID", self.hex(pick(self.nodes)[1])) for _ in range(2)],
            pick([("NodeType", "FI"), ("NodeType", "sw"), ("Select", "SWE0"), ("Select", "Self")]),
            *[("IncludeGroup", f"G{earlier}") for earlier in range(number)][-1:]]
        chosen = self.random.sample(choices, self.random.randint(1, 5))
        # A description with ports that follows one without cannot be imported.
        return [("Name", f"G{number}"), *sorted(chosen, key=lambda child: ":" not in child[1])]

    def qos(self):
        stated = self.maybe(0.4, "BaseSL", range(6))
        return [*stated, *self.maybe(0.3 * len(stated), "MulticastSL", range(6, 9)),
                *self.maybe(0.2, "HighPriority", [0, 1]),
                *self.maybe(0.5, "Bandwidth", ["5%", "15%", "30%"])]

    def qos_of_fabric(self, groups):
        if groups:
            return self.some("QOSGroup", groups, 1, 1)
        return [*self.maybe(0.7, "QOS", [0, 1, 1, 1]), *self.qos()]

    def fabric(self, number, qos_groups):
        members = ["All", *[f"G{group}" for group in range(5)]]
        full = self.some("Member", members, self.random.random() < 0.9, 2)
        return [("Name", f"V{number}"), *self.maybe(0.95, "Enable", [1] * 9 + ["0x0"]),
                *self.maybe(0.1, "Standby", [0, 1]),
                *self.maybe(1 if qos_groups else 0.7, "PKey",
                            [self.hex(key) for key in (1, 2, 3, 0x10, 0x1A)]),
                *self.maybe(0.8, "Security", [0, 1, 1]), *self.qos_of_fabric(qos_groups),
                *self.maybe(0.15, "MaxMTU", MTUS), *self.maybe(0.15, "MaxRate", RATES),
                *full, *self.some("LimitedMember", members, not full, 2),
                *self.some("Application", [*APPLICATIONS, "Rest", "Rest"], 1, 2)]

    def multicast_group(self):
        return [*self.maybe(0.5, "Create", [0, 1, 1, 1]), *self.maybe(0.5, "MTU", MTUS),
                *self.maybe(0.1, "MTU_Int", [4, 5]), *self.maybe(0.5, "Rate", RATES),
                *self.maybe(0.1, "Rate_Int", [15, 16]), *self.maybe(0.1, "SL", range(3)),
                *self.maybe(0.2, "PKey", [1, 2, 10]), *self.maybe(0.1, "VirtualFabric", ["V0"]),
                *self.maybe(0.4, "QKey", ["0xb1b", 17]), *self.maybe(0.2, "TClass", [3, "0x10"]),
                *self.maybe(0.2, "FlowLabel", [9]),
                *self.maybe(0.3, "MGID", ["0xff15000000000000:0x12", "ff12401b00000000:ffffffff",
                                          "0xff12401b00000000:0x5"])]

    def settings(self):
        return [*self.maybe(0.3, "Priority", range(16)), *self.maybe(0.2, "Lmc", [0, 1, 9]),
                *self.maybe(0.4, "HoqLife", ["8ms", "100ms", "900us", "infinite", "20000ns"]),
                *self.maybe(0.2, "HoqLife_Int", [5, 12, 25]),
                *self.maybe(0.3, "SwitchLifetime", ["33ms", "1s", "200MS", "infinite"]),
                *self.maybe(0.3, "VLStallCount", [3, 7])]

    def xml(self):
        """opa-fm refuses some of them."""
        groups = [f"Q{number}" for number in range(self.random.choice([0, 0, 2, 4]))]
        fabrics = [self.fabric(number, groups) for number in range(self.random.randint(2, 6))]
        fabrics.insert(self.random.choice([0, 1, 6, 6]), [
            ("Name", "Admin"), ("Enable", 1), ("PKey", "0x7fff"), ("Security", 1),
            ("Member", "Allowed"), ("LimitedMember", "All"), ("Application", "Management"),
            *self.qos_of_fabric(groups)])
        cut = self.random.randint(1, len(fabrics))
        applications = APPLICATIONS | {
            "Management": [("Select", "SA"), ("Select", "PM"), ("ServiceID", PA)]}
        common = [
            ("Applications", [("Application", [("Name", name), *body])
                              for name, body in applications.items()]),
            ("DeviceGroups", [("DeviceGroup", group) for group in (
                [("Name", "All"), ("Select", "All")],
                [("Name", "Allowed"), ("Select", "AllMgmtAllowed"), ("Select", "SWE0")],
                *map(self.device_group, range(5)))]),
            ("QOSGroups", [("QOSGroup", [("Name", "Off"), ("BaseSL", 0)]),
                           *[("QOSGroup", [("Name", name), ("Enable", 1), *self.qos()])
                             for name in groups]]),
            ("VirtualFabrics", [("VirtualFabric", fabric) for fabric in fabrics[:cut]]),
            ("Shared", [("SubnetSize", 128), ("CoreDumpLimit", 0), ("LogFile", "opa-fm.log"),
                        *self.maybe(0.3, "Priority", range(16))]),
            ("Sm", [("Start", 1), *self.settings(),
                    ("Multicast", [("MulticastGroup", self.multicast_group())])]),
            ("Pm", [("Start", 0)]), ("Fe", [("Start", 0)])]
        prefix = self.random.choice(["0xfe80000000000000", "0xfe80000000001001"])
        shared = [("Start", 1), ("Name", "fm0"), ("Port", 1), ("SubnetPrefix", prefix),
                  *self.maybe(0.3, "Priority", range(16))]
        extra = self.maybe(0.5, "MulticastGroup", [self.multicast_group()])
        instance = [("VirtualFabrics", [("VirtualFabric", fabric) for fabric in fabrics[cut:]]),
                    ("Shared", shared), ("Sm", [*self.settings(), ("Multicast", extra)]),
                    ("Pm", []), ("Fe", [])]
        self.random.shuffle(instance)
        return tags([("Config", [("Common", common), ("Fm", instance)])])

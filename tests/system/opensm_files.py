"""Writes random opensm.conf, partitions.conf and qos-policy.conf files for fattree2:4."""
import random

# The manager's own port is only ever called SELF.
HOSTS = [0x2c90300000081 + 16 * host for host in range(7)]
SWITCHES = [0x2c90300000010 + 16 * switch for switch in range(6)]
ABSENT = 0x2c903000f0001
PKEYS = [0x7fff, 0x1, 0x11, 0x12, 0x100, 0x8ff]
SERVICES = [0x10050, 0x10648ca, 0x1060cbc, 0x10603db]
QOS_CLASSES = [3, 8]


class Site:
    def __init__(self, seed: int) -> None:
        self.chance = random.Random(seed)
        self.qos_policy = self.qos_policy_conf() if seed % 3 == 0 else None
        self.qos = seed % 3 < 2
        self.conf = self.opensm_conf()
        self.partitions = self.partitions_conf() if seed % 7 != 6 else None

    def pick(self, *choices):
        return self.chance.choice(choices)

    def some(self, choices, least=0, most=3):
        return self.chance.choices(choices, k=self.chance.randint(least, most))

    def number(self, value):
        return self.pick(hex(value), hex(value), str(value), f"0{value:o}", f"0x{value:016X}")

    def group_flags(self):
        return self.some(["mtu=3", "mtu=4", "mtu = 5", "m=5", "mtu=2048", "rate=3", "rate=7",
                          "rate=16", "rate=1", "sl=1", "sl=2", "sl=0x3", "sl=16", "scope=2",
                          "scope=5", "s=8", "Q_Key=0x11", "Q_Key=0", "TClass=8", "TClass=300",
                          "FlowLabel=0x123", "FlowLabel=1x", "MTU=3", "rate"])

    def member(self):
        name = self.pick(self.number(self.pick(*HOSTS, *HOSTS, *SWITCHES[:3], ABSENT)),
                         self.number(self.pick(*HOSTS[:3])),
                         self.pick("ALL", "ALL_CAS", "ALL_SWITCHES", "ALL_ROUTERS", "SELF", "NONE",
                                   "ALL_SW"))
        return name + self.pick("", "", "=full", "=full", "=limi", " = both", "=limited", "=Full")

    def group(self):
        mgid = self.pick("ff12:401b::1", "ff12:601b::16", "ff12:401b::ffff:ffff", "ff12::1",
                         "ff15:401b::2", "ff12:401b:8011::fb", "ff12:401b:ffff::ffff:ffff",
                         "ff18::7", "ff32::2", "ff12:a01b::3")
        # With neither a flag nor a comment, OpenSM reads on into what an earlier line left.
        return f"\n  mgid={', '.join([mgid, *self.group_flags()[:2]])} #\n  "

    def rule(self):
        pkey = self.number(self.pick(*PKEYS) | self.pick(0, 0x8000))
        head = self.pick(f"p{self.chance.randrange(4)}={pkey}", f"blue = {pkey}", pkey,
                         f"red={pkey}", self.pick("Default", "storage", "unnumbered", "storage=0"))
        flags = self.group_flags() + self.some(
            ["ipoib", "ipoib", "ipoib", "indx0", "indx0", "defmember=full", "defmember=limited",
             "defmember=Full", "index0"])
        self.chance.shuffle(flags)
        groups = "".join(self.group() for _ in range(self.pick(0, 0, 1, 3)))
        members = self.pick(", ", ",\n  ").join(self.member() for _ in range(self.pick(1, 2, 5)))
        return f"{', '.join([head, *flags])} : {groups}{members} ;\n"

    def partitions_conf(self):
        """The last rule keeps the SA within reach."""
        rules = [f"storage=0x11 : {HOSTS[0]} ;\n"]
        rules += [self.rule() for _ in range(self.pick(1, 4, 8, 16))]
        return "".join(rules) + f"Default : {self.pick('', 'ALL=full, ')}SELF=full ;\n"

    def ranges(self, values):
        def one(value):
            ends = [self.number(value), self.number(value + self.pick(1, 16, 0x20))]
            return self.pick(ends[0], ends[0], "-".join(ends), " - ".join(reversed(ends)))

        return self.pick(",", ", ", ",\n   ").join(map(one, self.some(values, 1, 2)))

    def block(self, word, lines):
        self.chance.shuffle(lines)
        return "".join(f"  {line}\n" for line in [word, *lines, f"end-{word}"])

    def port_group(self, name):
        return self.block("port-group", [f"name: {name}", "use: this, or that", *self.some([
            f"port-guid: {self.ranges(HOSTS + SWITCHES)}", f"port-guid: {self.ranges(HOSTS)}",
            "port-name: " + self.pick('"node00002 mlx5_0/P1"', '"node00005 mlx5_0"/p1',
                                      "node00005 mlx5_0/P1", "node00003/P1"),
            f"partition: {self.pick('storage', 'red, p1', 'Red', 'Default')}",
            f"pkey: {self.ranges(PKEYS[1:])}",
            f"node-type: {self.pick('CA', 'switch', 'SELF, ROUTER', 'ALL')}"], 1, 2)])

    def level(self, name):
        limits = [f"mtu-limit: {self.pick(2, 4)}", f"rate-limit: {self.pick(3, 7)}",
                  f"packet-life: {self.pick(0, 9, 20)}", f"pkey: {self.ranges(PKEYS[1:])}, 0x7fff",
                  "path-bits: 1"]
        return self.block("qos-level", [f"name: {name}", f"sl: {self.chance.randrange(5)}",
                                        *self.chance.sample(limits, self.pick(0, 0, 1, 3))])

    def match_rule(self):
        return self.block("qos-match-rule", [
            f"qos-level-name: {self.pick('bulk', 'Low latency', 'BULK')}", *self.some([
                f"source: {self.pick('Servers', 'compute nodes, servers')}",
                f"destination: {self.pick('Servers', 'Compute nodes')}",
                f"service-id: {self.ranges(SERVICES)}", f"qos-class: {self.ranges(QOS_CLASSES)}",
                f"pkey: {self.ranges([0x8011, *PKEYS[1:]])}"], self.pick(0, 1, 1, 1, 1), 2)])

    def ulp(self):
        guids = self.ranges(HOSTS)
        return "  " + self.pick(
            "sdp", "sdp, port-num 70-90", "rds", "RDS , port-num 987", "iser", "ipoib", "default",
            "iser, port-num 3260", "ipoib, pkey 0xffff", f"any, pkey {self.ranges(PKEYS[1:])}",
            f"any, service-id {self.ranges(SERVICES)}", f"srp, target-port-guid {guids}",
            f"any, target-port-guid {guids}", f"any, source-port-guid {guids}",
            f"any, source-target-port-guid {guids}") + f" : {self.chance.randrange(7)}\n"

    def qos_policy_conf(self):
        named_default = self.pick(True, False)
        sections = {
            "port-groups": map(self.port_group, ["Servers", "Compute nodes", "servers"]),
            "qos-levels": map(self.level, ["Bulk", "Low latency", "bulk",
                                           *["DEFAULT"] * named_default]),
            "qos-match-rules": [self.match_rule() for _ in range(self.pick(0, 2, 5))],
            "qos-ulps": [self.ulp() for _ in range(self.pick(1, 4))]
            + [f"  default : {self.pick(0, 1)}\n"] * (not named_default),
        }
        texts = [f"{name}\n{''.join(blocks)}end-{name}\n" for name, blocks in sections.items()]
        self.chance.shuffle(texts)
        return "".join(texts)

    def table(self):
        name = "qos_" + self.pick("", "", "ca_", "swe_")
        # SL 0 must reach the SA.
        vls = [self.pick(0, 1), *self.some([0, 1, 2, 3, 9, 14, 15], 4, 17)]
        entries = [f"{vl % 15}:{self.pick(0, 4, 64, 255, 300)}" for vl in vls]
        return self.pick(f"{name}sl2vl {self.pick(',', ', ').join(map(str, vls))}",
                         f"{name}vlarb_{self.pick('high', 'low')} {','.join(entries)}",
                         f"{name}high_limit {self.pick(-1, 0, 6, 255, 256)}", f"{name}max_vls 2")

    def opensm_conf(self):
        lines = self.some([
            "subnet_prefix 0xfe80000000000007", "lmc 1", "lmc 9", "lmc=2", "subnet_timeout 0x10",
            "subnet_timeout 022", "max_op_vls 2", "max_op_vls 3", "packet_life_time 0x0e",
            "head_of_queue_lifetime 0x14", "leaf_head_of_queue_lifetime 12", "max_wire_smps 200",
            "local_phy_errors_threshold 3", "overrun_errors_threshold 0x0f", "sweep_interval 0",
            "ipoib_mcgroup_creation_validation FALSE", "LMC 2", "subnet_timeout soon"], 0, 5)
        lines += [self.table() for _ in range(self.pick(0, 2, 5))]
        lines.append("qos TRUE" if self.qos else self.pick("qos FALSE", "qos true"))
        return "".join(f"{line}\n" for line in lines)

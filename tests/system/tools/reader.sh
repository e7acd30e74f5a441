# shellcheck shell=bash
# Stand-ins for what the manual's recipes call and a test may not: systemd, apt and a group.
# HOST_ROOT is this host's /, and SIM_SOCKET the simulator's.

sim() { maism sim ctl --socket "$SIM_SOCKET" "$@"; }
chgrp() { [ "$1" = maism ] && [ -e "$2" ]; }
apt() { [ "$1" = install ]; }

await() {
	until "$@" >"$HOST_ROOT/awaited" 2>&1; do sleep 0.1; done
}

has_role() { maism status --json | grep -E '"role": "(master|standby)"'; }
is_up() { sim links | grep -Pz '\blinks: (\d+)\s+active: \1\b'; }

start_unit() {
	maism run --policy "$HOST_ROOT/etc/maism/policy.yaml" --state-dir "$HOST_ROOT/var/lib/maism" &
	unit=$!
	await has_role
}

stop_unit() { kill "$unit" && wait "$unit"; }

systemctl() {
	case "$*" in
	"enable --now maism" | "start maism") start_unit ;;
	"stop maism" | "disable --now maism") stop_unit ;;
	"restart maism") stop_unit && start_unit ;;
	*) return 1 ;;
	esac
}

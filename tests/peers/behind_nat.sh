#!/bin/sh
# Run this under `unshare --net`. It creates two more network namespaces, for three hosts with no outside route:
#   caller (198.18.1.2) -- masquerading NAT (198.18.2.1) -- agent, in this namespace (198.18.2.2)
# The NAT expires an idle UDP mapping after 25 s. The arguments are then run as a command, with CALLER_PID set
# to a process in the caller's namespace.
set -eu
PATH="$PATH:/usr/sbin"
unshare --net sleep 300 & nat_pid=$!
unshare --net sleep 300 & CALLER_PID=$!
trap 'kill $nat_pid $CALLER_PID' EXIT
for pid in $nat_pid $CALLER_PID; do
  while [ "$(readlink "/proc/$pid/ns/net")" = "$(readlink /proc/$$/ns/net)" ]; do sleep 0.01; done
done
ip link add wan type veth peer name wan netns $nat_pid
ip link add lan netns $nat_pid type veth peer name lan netns $CALLER_PID
ip link set lo up && ip address add 198.18.2.2/24 dev wan && ip link set wan up
nsenter --target $nat_pid --net sh -ec '
  ip address add 198.18.2.1/24 dev wan; ip address add 198.18.1.1/24 dev lan; ip link set wan up; ip link set lan up
  echo 1 >/proc/sys/net/ipv4/ip_forward
  nft "add table nat; add chain nat out { type nat hook postrouting priority 100; }; add rule nat out oifname wan masquerade"
  nft "add chain nat local { type filter hook input priority 0; policy drop; }"
  for setting in udp_timeout udp_timeout_stream; do echo 25 >/proc/sys/net/netfilter/nf_conntrack_$setting; done'
nsenter --target $CALLER_PID --net sh -ec '
  ip link set lo up; ip address add 198.18.1.2/24 dev lan; ip link set lan up; ip route add default via 198.18.1.1'
export CALLER_PID
"$@"

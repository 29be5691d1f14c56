# shellcheck shell=bash
# Prints what decides a host's speed as NAME=VALUE lines, and changes nothing.

exec 2>/dev/null
data=$HOME
[[ ! -d $HOME/data ]] || data=$HOME/data/
read -r device filesystem options < <(findmnt -nro SOURCE,FSTYPE,OPTIONS -T "$data" | tail -n 1)

echo "kernel=$(uname -sr)"
echo "architecture=$(uname -m)"
echo "image=$(sed -n 's/^PRETTY_NAME=//p' /etc/os-release | tr -d '"')"
echo "machine=$(</sys/class/dmi/id/product_name)"
echo "cpu=$(sed -n '/^model name/ { s/^[^:]*: //p; q; }' /proc/cpuinfo)"
echo "cpus=$(getconf _NPROCESSORS_ONLN)"
echo "hyperthreading=$(</sys/devices/system/cpu/smt/active)"
echo "governor=$(</sys/devices/system/cpu/cpu0/cpufreq/scaling_governor)"
echo "memory_kib=$(awk '$1 == "MemTotal:" { print $2 }' /proc/meminfo)"
echo "transparent_hugepages=$(sed 's/.*\[\(.*\)\].*/\1/' /sys/kernel/mm/transparent_hugepage/enabled)"
echo "core_pattern=$(</proc/sys/kernel/core_pattern)"
echo "nofile=$(ulimit -n)"
echo "nproc=$(ulimit -u)"
echo "core=$(ulimit -c)"
echo "data_filesystem=$filesystem"
echo "data_mount_options=$options"
echo "data_read_ahead_kib=$(lsblk -dnro RA "$device")"
